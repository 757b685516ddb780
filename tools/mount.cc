// `arckfs mount` and `arckfs umount`.
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <mntent.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <filesystem>

#include "corestate/mapping.h"
#include "libfs/mount_protocol.h"
#include "tools/attachment.h"
#include "tools/commands.h"
#include "tools/installation.h"
#include "tools/messages.h"

namespace arckfs_internal {
namespace {

namespace fs = std::filesystem;

constexpr int kExitWaitMs = 10'000;

// Leaves out those that are for mount(8) and systemd.
Result<std::string> kernel_options(const std::vector<std::string>& lists) {
  constexpr std::array kPassedOn{"ro", "rw", "exec", "noexec", "suid", "nosuid", "dev", "nodev"};
  constexpr std::array kIgnored{"defaults", "auto",   "noauto",  "nofail", "_netdev",  "user",
                                "users",    "nouser", "noatime", "sync",   "relatime", "async"};
  std::vector<std::string> options;
  for (const absl::string_view part :
       absl::StrSplit(absl::StrJoin(lists, ","), ',', absl::SkipEmpty())) {
    const std::string option(part);
    if (std::ranges::count(kPassedOn, option) != 0) {
      options.push_back(option);
    } else if (std::ranges::count(kIgnored, option) == 0 && !option.starts_with("x-") &&
               !option.starts_with("user=")) {
      return Failure{EINVAL,
                     "-o: '" + option + "' is not one of " + absl::StrJoin(kPassedOn, ", ")};
    }
  }
  return absl::StrJoin(options, ",");
}

// Empty if the directory is no mount of a pool, or its server is dead.
std::string said_by_mount(const std::string& directory, const char* name) {
  std::string value(PATH_MAX, '\0');
  value.resize(std::max<ssize_t>(getxattr(directory.c_str(), name, value.data(), value.size()), 0));
  return value;
}

bool is_mount_of_a_pool(const std::string& directory) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  bool topmost_is = false;
  while (const mntent* entry = table != nullptr ? getmntent(table.get()) : nullptr) {
    if (entry->mnt_dir == directory)
      topmost_is = entry->mnt_type == std::string_view("fuse.arckfs");
  }
  return topmost_is;
}

// The root of a mount whose server is dead cannot be examined.
std::string resolve_mount_point(const std::string& directory) {
  std::error_code failure;
  if (const fs::path whole = fs::canonical(directory, failure); !failure) return whole;
  fs::path path = fs::absolute(directory).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return fs::weakly_canonical(path.parent_path()) / path.filename();
}

// Under `arckfs run`, the preload would keep a program from the mount point.
void leave_the_preload() { setenv("ARCKFS_POOL", "", 1); }

Status become_server(const std::string& pool, const MountOptions& options) {
  Result<std::string> flags = kernel_options(options.flags);
  if (!flags.ok()) return flags.failure();
  Result<std::string> server = find_part(kFusePart);
  if (!server.ok()) return server.failure();
  Result<std::string> verifier = find_part(kVerifierPart);
  if (!verifier.ok()) return verifier.failure();

  const std::string directory = resolve_mount_point(options.directory);
  if (is_mount_of_a_pool(directory)) return Failure{EBUSY, directory + ": a pool is mounted there"};
  if (!Descriptor(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)).valid()) {
    return system_failure(options.directory);
  }
  setenv("ARCKFS_VERIFIER", verifier->c_str(), 1);
  if (Result<Attachment> trial = Attachment::attach(pool); !trial.ok()) return trial.failure();
  const std::string path = fs::canonical(pool);
  if (path.starts_with((fs::path(directory) / "").string())) {
    return Failure{EINVAL, directory + ": the mount would hide the pool itself"};
  }
  leave_the_preload();
  execl(server->c_str(), server->c_str(), path.c_str(), directory.c_str(), flags->c_str(),
        options.foreground ? "foreground" : "background", nullptr);
  return system_failure(*server);
}

}  // namespace

bool is_mounted_at(const std::string& pool, const std::string& directory) {
  return said_by_mount(directory, kMountPoolXattr) == pool;
}

int mount_command(const std::string& pool, const MountOptions& options) {
  return fail(become_server(pool, options).failure(), kExitFailure);
}

// Returns once the server has let go of the pool, so that `arckfs fsck` may follow.
int umount_command(const std::string& given) {
  std::string directory = resolve_mount_point(given);
  if (!is_mount_of_a_pool(directory)) {
    return fail({EINVAL, given + ": no pool is mounted there"}, kExitFailure);
  }
  pid_t pid = 0;
  const bool alive = absl::SimpleAtoi(said_by_mount(directory, kMountPidXattr), &pid);
  const Descriptor server(alive ? static_cast<int>(syscall(SYS_pidfd_open, pid, 0)) : -1);

  std::string program = "fusermount3";
  std::string flag = "-u";
  const std::array<char*, 4> words{program.data(), flag.data(), directory.data(), nullptr};
  leave_the_preload();
  errno = posix_spawnp(&pid, words[0], nullptr, nullptr, words.data(), environ);
  if (errno != 0) return fail(system_failure(program), kExitFailure);
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || status != 0) return kExitFailure;  // it has said why
  pollfd exit{server.get(), POLLIN, 0};
  if (server.valid() && poll(&exit, 1, kExitWaitMs) == 0) {
    complain(
        "warning: its server is still using the pool; another mount namespace may have the mount");
  }
  return 0;
}

}  // namespace arckfs_internal
