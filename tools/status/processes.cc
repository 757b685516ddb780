#include "tools/status/processes.h"

#include <absl/strings/numbers.h>

#include <filesystem>
#include <fstream>

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal {

Processes::Processes() : own_space_(hosted::own_pid_space()) {
  std::error_code ignored;
  proc_is_ours_ = std::filesystem::read_symlink("/proc/self", ignored) == std::to_string(getpid());
}

// A process's last NSpid is the number that it has for itself.
std::map<Processes::Key, uint32_t> Processes::list_all() const {
  std::map<Key, uint32_t> all;
  std::error_code error;
  for (std::filesystem::directory_iterator at("/proc", error), end;
       proc_is_ours_ && !error && at != end; at.increment(error)) {
    uint32_t pid = 0;
    struct stat space {};
    if (!absl::SimpleAtoi(at->path().filename().string(), &pid) ||
        stat((at->path() / "ns/pid").c_str(), &space) != 0) {
      continue;
    }
    std::ifstream status(at->path() / "status");
    uint32_t own = 0;
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("NSpid:") && absl::SimpleAtoi(line.substr(line.rfind('\t') + 1), &own)) {
        all[{space.st_ino, own}] = pid;
      }
    }
  }
  return all;
}

uint32_t Processes::pid_of(const arckfs_process& process) {
  if (arckfs_pid_in(process, own_space_) == process.pid) return process.pid;
  if (!all_) all_ = list_all();
  const auto found = all_->find({process.pid_space, process.pid});
  return found != all_->end() ? found->second : 0;
}

std::optional<std::string> Processes::command_of(uint32_t pid) const {
  std::ifstream file("/proc/" + std::to_string(pid) + "/comm");
  std::string line;
  if (!proc_is_ours_ || !std::getline(file, line, '\0')) return {};
  return line.substr(0, line.size() - 1);
}

}  // namespace arckfs_internal
