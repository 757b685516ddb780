// `arckfs mount` and `arckfs umount`.
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <mntent.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <filesystem>

#include "controller/rendezvous/node.h"
#include "corestate/base/mapping.h"
#include "frontends/common/mount_protocol.h"
#include "tools/base/installation.h"
#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/mount_options.h"
#include "tools/pool/attachment.h"

namespace arckfs_internal::tools {
namespace {

namespace fs = std::filesystem;

constexpr int kExitWaitMs = 10'000;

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

// The directories at which a pool is mounted, by whichever of its names.
std::vector<std::string> mounts_of(const std::string& pool) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  std::vector<std::string> directories;
  while (const mntent* entry = table != nullptr ? getmntent(table.get()) : nullptr) {
    std::error_code ignored;
    if (entry->mnt_type == std::string_view("fuse.arckfs") &&
        fs::weakly_canonical(controller::medium_of(entry->mnt_fsname), ignored) ==
            fs::weakly_canonical(fs::absolute(controller::medium_of(pool)))) {
      directories.emplace_back(entry->mnt_dir);
    }
  }
  return directories;
}

// The root of a mount whose server is dead cannot be examined.
std::string resolve_mount_point(const std::string& directory) {
  std::error_code failure;
  if (const fs::path whole = fs::canonical(directory, failure); !failure) return whole;
  fs::path path = fs::absolute(directory).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return fs::weakly_canonical(path.parent_path()) / path.filename();
}

// As with umount(8), `given` may be what is mounted rather than where.
Result<std::string> choose_mount(const NamedPool& named, const std::string& given) {
  const std::string directory = given.empty() ? "" : resolve_mount_point(given);
  if (!named && is_mount_of_a_pool(directory)) return directory;
  const std::string& pool = named ? *named : given;
  std::vector<std::string> mounts = mounts_of(pool);
  if (named && !given.empty()) {
    if (std::ranges::count(mounts, directory) != 0) return directory;
    return Failure{EINVAL, pool + " is not mounted at " + given};
  }
  if (mounts.size() == 1) return mounts[0];
  if (!mounts.empty()) {
    return Failure{EINVAL,
                   pool + " is mounted at " + absl::StrJoin(mounts, " and ") + "; name one"};
  }
  std::error_code ignored;
  const bool is_pool = named || fs::is_regular_file(given, ignored);
  return Failure{EINVAL, pool + (is_pool ? " is not mounted" : ": no pool is mounted there")};
}

// Under `arckfs run`, the preload would keep a program from the mount point.
void leave_the_preload() { setenv("ARCKFS_POOL", "", 1); }

Status become_server(const std::string& pool, const MountOptions& options) {
  ASSIGN_OR_RETURN(flags, kernel_options(options.flags));
  ASSIGN_OR_RETURN(server, find_part(kFusePart));
  ASSIGN_OR_RETURN(verifier, find_part(kVerifierPart));

  const std::string directory = resolve_mount_point(options.directory);
  if (is_mount_of_a_pool(directory)) return Failure{EBUSY, directory + ": a pool is mounted there"};
  if (!Descriptor(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)).valid()) {
    return system_failure(options.directory);
  }
  setenv("ARCKFS_VERIFIER", verifier.c_str(), 1);
  if (Result<Attachment> trial = Attachment::attach(pool); !trial.ok()) return trial.failure();
  const std::string path = fs::canonical(pool);
  if (path.starts_with((fs::path(directory) / "").string())) {
    return Failure{EINVAL, directory + ": the mount would hide the pool itself"};
  }
  leave_the_preload();
  execl(server.c_str(), server.c_str(), path.c_str(), directory.c_str(), flags.c_str(),
        options.foreground ? "foreground" : "background", nullptr);
  return system_failure(server);
}

}  // namespace

bool is_mounted_at(const std::string& pool, const std::string& directory) {
  return said_by_mount(directory, frontends::kMountPoolXattr) == pool;
}

int mount_command(const std::string& pool, const MountOptions& options) {
  return fail(become_server(pool, options).failure(), kExitFailure);
}

// Returns once the server has let go of the pool, so that `arckfs fsck` may follow.
int umount_command(const NamedPool& named, const std::string& given) {
  Result<std::string> chosen = choose_mount(named, given);
  if (!chosen.ok()) return fail(chosen.failure(), kExitFailure);
  std::string& directory = *chosen;
  pid_t pid = 0;
  const bool alive = absl::SimpleAtoi(said_by_mount(directory, frontends::kMountPidXattr), &pid);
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

}  // namespace arckfs_internal::tools
