#include "tools/pool/holders.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "controller/rendezvous/node.h"
#include "tools/base/messages.h"
#include "tools/base/split.h"

namespace arckfs_internal::tools {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostNamedHolders = 5;
constexpr size_t kMostRoleBytes = 80;

struct HeldFile {
  std::string path;
  struct stat info;
};

std::string contents_of(const fs::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

// What is left of a directory in /proc, whose process may end at any time.
std::vector<fs::path> entries_of(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(directory, error), end; !error && at != end; at.increment(error)) {
    entries.push_back(at->path());
  }
  return entries;
}

// A client keeps no descriptor, only mappings. On btrfs and overlayfs, the device that is listed
// for a mapping is not the one that stat() gives.
bool has_mapped(const fs::path& process, const HeldFile& file) {
  const std::string inode = " " + std::to_string(file.info.st_ino) + " ";
  std::array<char, 24> device{};
  std::snprintf(device.data(), device.size(), " %02x:%02x", major(file.info.st_dev),
                minor(file.info.st_dev));
  std::ifstream maps(process / "maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(inode) == line.npos) continue;
    if (line.find(device.data() + inode) != line.npos || line.ends_with(' ' + file.path))
      return true;
  }
  return false;
}

// Whether the process holds a lock on the file. Examines only descriptors that have a lock, since
// another may be on a mount that hangs.
bool has_locked(const fs::path& process, const HeldFile& file) {
  const std::string inode = ":" + std::to_string(file.info.st_ino) + " ";
  return std::ranges::any_of(entries_of(process / "fdinfo"), [&](const fs::path& fd) {
    const std::string facts = contents_of(fd);
    struct stat info {};
    return facts.find(inode, facts.find("\nlock:")) != facts.npos &&
           stat((process / "fd" / fd.filename()).c_str(), &info) == 0 &&
           info.st_dev == file.info.st_dev && info.st_ino == file.info.st_ino;
  });
}

// A process's effective user, which is the second number on its Uid line.
uid_t user_of_process(const fs::path& process) {
  const std::string status = contents_of(process / "status");
  uid_t real = -1;
  uid_t effective = -1;
  std::string label;
  std::istringstream(status.substr(std::min(status.find("\nUid:"), status.size()))) >> label >>
      real >> effective;
  return effective;
}

// A command's name; or for one of ours, what it is doing. Bytes, not text.
std::string role_of(uint32_t pid) {
  const fs::path process = "/proc/" + std::to_string(pid);
  std::string name = contents_of(process / "comm");
  if (name.empty()) return "?";
  name.pop_back();
  const std::vector<std::string> words = split(contents_of(process / "cmdline"), {"\0", 1});
  if (name == "arckfs-fuse" && words.size() > 2) name = "the mount at " + words[2];
  if (name == "arckfs" && words.size() > 1 && !words[1].starts_with('-')) name += " " + words[1];
  if (name.size() > kMostRoleBytes) name = name.substr(0, kMostRoleBytes) + "...";
  return name;
}

std::string describe_holder(uint32_t pid, uid_t user) {
  if (pid == 0) return "a process of " + user_name(user) + " in another pid namespace";
  const std::string number = std::to_string(pid);
  const bool stopped =
      contents_of("/proc/" + number + "/status").find("\nState:\tT") != std::string::npos;
  return "process " + number + " (" + role_of(pid) + ", " + user_name(user) +
         (stopped ? ", stopped)" : ")");
}

}  // namespace

void add_visible_holders(Holders& holders, const std::string& path) {
  std::error_code ignored;
  HeldFile file{fs::canonical(controller::medium_of(path), ignored), {}};
  if (stat(file.path.c_str(), &file.info) != 0) return;
  const fs::path self = fs::read_symlink("/proc/self", ignored);
  for (const fs::path& process : entries_of("/proc")) {
    const uint32_t pid = std::strtoul(process.filename().c_str(), nullptr, 10);
    if (pid != 0 && process.filename() != self &&
        (has_mapped(process, file) || has_locked(process, file))) {
      holders[pid] = user_of_process(process);
    }
  }
}

Failure name_holders(Failure failure, Holders holders) {
  // A verifier stays only for its clients, so it is to blame only if it has none.
  const auto is_verifier = [](const auto& holder) {
    return role_of(holder.first) == "arckfs-verifier";
  };
  if (!std::ranges::all_of(holders, is_verifier)) std::erase_if(holders, is_verifier);

  std::vector<std::string> names;
  for (const auto& [pid, user] : holders) {
    if (names.size() < kMostNamedHolders) names.push_back(describe_holder(pid, user));
  }
  if (holders.size() > names.size())
    names.push_back("and " + std::to_string(holders.size() - names.size()) + " more");
  if (holders.empty())
    names.emplace_back("a process that you cannot see, of another user or container");
  failure.cause += failure.cause.ends_with("in use") ? " by " : "; it is held by ";
  for (const std::string& name : names) failure.cause += (&name == names.data() ? "" : ", ") + name;
  return failure;
}

Failure with_visible_holders(Failure failure, const std::string& pool) {
  if (failure.code != EBUSY) return failure;
  Holders holders;
  add_visible_holders(holders, pool);
  return name_holders(std::move(failure), std::move(holders));
}

}  // namespace arckfs_internal::tools
