#include "frontends/intercept/calls/fifo_twins.h"

#include <sys/file.h>

#include "frontends/common/fields.h"
#include "frontends/intercept/calls/held_pipes.h"
#include "frontends/intercept/calls/twin_access.h"
#include "frontends/intercept/calls/twins.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

constexpr const char* kPipeName = "pipe";

// A sweep looks at every twin, so a process that makes many sweeps less often.
constinit std::atomic<long> fifo_twins_until_sweep{0};

Temporary open_twin_directory(const std::string& path) {
  return Temporary(kernel(SYS_open, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// Fails with EACCES unless it is a FIFO that belongs to the directory's owner.
Temporary open_pipe_path(int twin, struct stat& status) {
  Temporary pipe(kernel(SYS_openat, twin, kPipeName, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!pipe) return pipe;
  struct stat directory {};
  const bool sound = kernel(SYS_fstat, pipe.get(), &status) == 0 && S_ISFIFO(status.st_mode) &&
                     kernel(SYS_fstat, twin, &directory) == 0 && directory.st_uid == status.st_uid;
  return sound ? std::move(pipe) : Temporary(-EACCES);
}

// The directory admits whom the pipe does, so that nobody else can take its flock. Returns the
// pipe's new status.
struct stat copy_fifo_access(arckfs_file* node, int twin, int pipe) {
  copy_access(node, magic_link(pipe), S_ISVTX | S_IRUSR | S_IWUSR);
  struct stat status {};
  kernel(SYS_fstat, pipe, &status);
  const mode_t to_group = (status.st_mode & S_IRWXG) != 0 ? S_IRGRP | S_IXGRP : 0;
  const mode_t to_others = (status.st_mode & S_IRWXO) != 0 ? S_IROTH | S_IXOTH : 0;
  kernel(SYS_fchownat, twin, "", status.st_uid, status.st_gid, AT_EMPTY_PATH);
  kernel(SYS_chmod, magic_link(twin).c_str(), S_IRWXU | to_group | to_others);
  return status;
}

// Returns 0 if the twin is there afterwards, whoever made it.
long make_fifo_twin(arckfs_file* node, const std::string& path) {
  if (--fifo_twins_until_sweep < 0) fifo_twins_until_sweep = static_cast<long>(sweep_twins() / 8);
  const Nursery nursery;
  if (nursery.get() < 0) return nursery.get();
  long result = kernel(SYS_mknodat, nursery.get(), kPipeName, S_IFIFO, 0);
  if (result < 0) return result;
  struct stat status {};
  if (const Temporary pipe = open_pipe_path(nursery.get(), status); !pipe) {
    result = pipe.get();
  } else if (!is_genuine_fifo_twin(node, copy_fifo_access(node, nursery.get(), pipe.get()))) {
    result = -EACCES;  // It would shut out the node's owner.
  } else if (kernel(SYS_rename, nursery.path().c_str(), path.c_str()) == 0) {
    return 0;
  }
  kernel(SYS_unlinkat, nursery.get(), kPipeName, 0);
  return result;
}

Temporary open_genuine_twin(arckfs_file* node, const std::string& path) {
  Temporary twin = open_twin_directory(path);
  if (!twin) return twin;
  Temporary pipe = find_pipe(node, twin.get());
  return std::move(pipe ? twin : pipe);
}

bool is_pipe_in_use(int twin) {
  struct stat status {};
  const Temporary found = open_pipe_path(twin, status);
  if (!found) return found.get() != -ENOENT;
  const Temporary pipe(
      kernel(SYS_open, magic_link(found.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct flock marks {
    F_WRLCK, SEEK_SET, kFirstMark, 0, 0
  };
  return kernel(SYS_fcntl, pipe.get(), F_OFD_GETLK, &marks) < 0 || marks.l_type != F_UNLCK;
}

}  // namespace

Temporary open_fifo_twin(arckfs_file* node) {
  uses_twins = true;
  may_hold_pipes = true;
  const std::string path = twin_path(kFifoTwinPrefix, node);
  Temporary twin = open_genuine_twin(node, path);
  // A sweeper that was killed may have left the directory empty. A new one then replaces it.
  if (twin.get() != -ENOENT) return twin;
  const long made = make_fifo_twin(node, path);
  return made < 0 ? Temporary(made) : open_genuine_twin(node, path);
}

Temporary find_pipe(arckfs_file* node, int twin) {
  struct stat status {};
  Temporary pipe = open_pipe_path(twin, status);
  return !pipe || is_genuine_fifo_twin(node, status) ? std::move(pipe) : Temporary(-EACCES);
}

// A descriptor that cannot read can take only a write lock, so each has a byte of its own.
void mark_pipe_in_use(int pipe, int flags) {
  const auto type = static_cast<short>((flags & O_ACCMODE) == O_WRONLY ? F_WRLCK : F_RDLCK);
  const auto byte = static_cast<off_t>(kFirstMark + random_word() % (INT64_MAX - kFirstMark));
  const struct flock mark { type, SEEK_SET, byte, 1, 0 };
  kernel(SYS_fcntl, pipe, F_OFD_SETLK, &mark);
}

// /dev/shm may be a link to another place, so only the twin's own name is compared.
std::optional<arckfs_node> node_of_pipe(int descriptor) {
  constexpr std::string_view kName = kFifoTwinPrefix.substr(kFifoTwinPrefix.rfind('/'));
  std::array<char, 256> link;
  const long bytes = kernel(SYS_readlink, magic_link(descriptor).c_str(), link.data(), link.size());
  std::string_view path(link.data(), std::max(bytes, 0L));
  const size_t start = path.rfind(kName);
  if (start == path.npos) return {};
  path.remove_prefix(start + kName.size());
  uint64_t pool_print = 0;
  arckfs_node node{};
  if (!frontends::read_fields(path, pool_print, node.inode, node.generation) ||
      pool_print != frontends::fingerprint(settings->pool)) {
    return {};
  }
  return node;
}

void update_fifo_twin(arckfs_file* node, uid_t owner_before) {
  const std::string path = twin_path(kFifoTwinPrefix, node);
  const Temporary twin = open_twin_directory(path);
  struct stat status {};
  const Temporary pipe = open_pipe_path(twin.get(), status);
  if (!pipe) return;
  if (status.st_uid == owner_before || is_genuine_fifo_twin(node, status)) {
    copy_fifo_access(node, twin.get(), pipe.get());
  } else {
    sweep_fifo_twin(path);
  }
}

bool sweep_fifo_twin(const std::string& path) {
  if (has_locked_pipe) return false;
  const Temporary twin = open_twin_directory(path);
  if (kernel(SYS_flock, twin.get(), LOCK_EX | LOCK_NB) < 0) return false;
  const bool unused = !is_pipe_in_use(twin.get());
  if (unused) kernel(SYS_unlinkat, twin.get(), kPipeName, 0);
  const bool removed = unused && kernel(SYS_rmdir, path.c_str()) == 0;
  // Closing would not end the lock if another thread has forked meanwhile.
  kernel(SYS_flock, twin.get(), LOCK_UN);
  return removed;
}

}  // namespace arckfs_internal::preload
