#include "frontends/intercept/calls/fifos.h"

#include <sys/file.h>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// These have had their effect on the node. They would have another, or fail, on a magic link.
constexpr int kSpentOpenFlags = O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_NOATIME;

// The FIFOs that this process opened last, each in the place that its inode number gives. They
// keep nothing open. Guarded by the main process's lock.
constinit std::array<arckfs_handle, 64> recent_fifos{};

arckfs_handle& recent_fifo(uint64_t inode) { return recent_fifos[inode % recent_fifos.size()]; }

bool is_handle_of(const arckfs_handle& handle, arckfs_node id) {
  return handle.inode == id.inode && handle.generation == id.generation;
}

// What an open holds while it waits. It is destroyed in a Section, however the wait ends.
class Opening {
 public:
  Opening() = default;
  Opening(const Opening&) = delete;
  ~Opening() {
    if (descriptor_ >= 0) descriptors().remove(descriptor_);
  }

  long run(Call& call, int descriptor, int flags) {
    descriptor_ = descriptor;
    if (const long result = check(flags); result != 0) return result;
    if (S_ISSOCK(status_.st_mode)) return -ENXIO;
    const long found = is_mounted()                ? find_mounted(call)
                       : S_ISFIFO(status_.st_mode) ? find_twin()
                                                   : -EACCES;  // A device, as under `nodev`.
    if (found < 0) return found;
    free_number();
    const long opened =
        wait_in_kernel({SYS_open, {to_word(link_.c_str()), flags & ~kSpentOpenFlags}});
    const Section section;
    if (opened >= 0 && twin_) mark_pipe_in_use(static_cast<int>(opened), flags);
    return opened;
  }

 private:
  // The name may have been given to another file since it was first looked up.
  long check(int flags) {
    const Section section;
    node_ = descriptors().get(descriptor_);
    if (!node_) return -EBADF;
    if (const int error = arckfs_fstat(node_.get(), &status_); error < 0) return error;
    const mode_t mode = status_.st_mode;
    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) return kAgain;
    arckfs_file* none = nullptr;
    const int refusal = arckfs_reopen(node_.get(), flags, &none);
    return refusal == -ENXIO ? 0 : refusal;
  }

  // These two set `link_`, and return 0 or a negative errno.
  long find_mounted(Call& call) {
    report_fall_back(call);
    const Section section;
    std::string path;
    if (const int error = visible_path(node_.get(), path); error < 0) return error;
    return aim_at(Temporary(find_in_mount(path, {device_of_mount(), status_.st_ino})));
  }

  // ENOENT says that a sweep came in between.
  long find_twin() {
    for (int round = 0; round < kMostRounds; ++round) {
      if (const long result = find_twin_once(); result != -ENOENT) return result;
    }
    return -EACCES;
  }

  long find_twin_once() {
    {
      const Section section;
      twin_ = open_fifo_twin(node_.get());
      if (!twin_) return twin_.get();
      const Guard guard(main_process.lock);
      recent_fifo(status_.st_ino) = libfs::handle_of(node_.get());
    }
    // An open that would not wait for a peer gives no EINTR.
    long locked = -EINTR;
    while (locked == -EINTR) locked = wait_in_kernel({SYS_flock, {twin_.get(), LOCK_SH}});
    if (locked < 0) return locked;
    const Section section;
    return aim_at(find_pipe(node_.get(), twin_.get()));
  }

  long aim_at(Temporary found) {
    found_ = std::move(found);
    if (found_) link_ = magic_link(found_.get());
    return std::min(found_.get(), 0);
  }

  // The kernel then gives it to the FIFO. Copying a descriptor there would mean closing the
  // original, which ends the process's record locks.
  void free_number() {
    const Section section;
    descriptors().remove(std::exchange(descriptor_, -1));
    descriptors().release_spares();
  }

  int descriptor_ = -1;  // It holds the number that the open will return.
  FileRef node_;
  struct stat status_ {};
  Temporary twin_;
  Temporary found_;   // The host's file, with O_PATH.
  std::string link_;  // The path that opens it.
};

}  // namespace

[[gnu::noinline]] long open_special(Call& call, int descriptor, int flags) {
  const Scratch<Opening> opening(1);
  return opening.get()->run(call, descriptor, flags);
}

// A pipe has no offset and no size, so every range is counted from zero.
long lock_host_range(Call& call) {
  struct flock* const given = call[2];
  const int command = call[1];
  const bool asks = command == F_GETLK || command == F_OFD_GETLK;
  if (!(asks ? writable(given) : readable(given)) || !looks_like_pipe_of_twin(call[0]))
    return kPass;
  if (command == F_SETLK || command == F_SETLKW) has_locked_pipe = true;
  struct flock range = *given;
  const off_t forward = std::max<off_t>(range.l_len, 0);
  const bool is_refused = range.l_start < 0 || forward - 1 > INT64_MAX - range.l_start;
  if (is_refused || (range.l_len != 0 && range.l_start <= kFirstMark - forward)) return kPass;
  if (range.l_start >= kFirstMark) return -ENOLCK;
  range.l_len = kFirstMark - range.l_start;
  const long result = wait_in_kernel({SYS_fcntl, {call.arguments[0], command, to_word(&range)}});
  if (result < 0 || !asks) return result;
  if (range.l_type != F_UNLCK) {
    if (range.l_len == kFirstMark - range.l_start) range.l_len = 0;
    *given = range;
  }
  given->l_type = range.l_type;
  return result;
}

// A handle is good only for the client that got it, so after a fork or an exec the verifier is
// asked for a path.
FileRef find_fifo(arckfs_node id) {
  if (pool.open_root() != 0) return {};
  const arckfs_handle recent = [&] {
    const Guard guard(main_process.lock);
    return recent_fifo(id.inode);
  }();
  arckfs_file* file = nullptr;
  if (!is_handle_of(recent, id) || libfs::open_by_handle(pool.fs(), recent, O_PATH, &file) < 0) {
    const std::optional<std::string> path = libfs::ask_for_path(pool.fs(), id.inode);
    if (!path ||
        arckfs_open(pool.root(), ("." + *path).c_str(), O_PATH | O_NOFOLLOW, 0, &file) < 0) {
      return {};
    }
  }
  FileRef node = FileRef::wrap(file);
  if (!is_handle_of(libfs::handle_of(file), id)) return {};
  const Guard guard(main_process.lock);
  recent_fifo(id.inode) = libfs::handle_of(file);
  return node;
}

bool stat_fifo(const Call& call, struct stat& status) {
  const Section section;
  const std::optional<arckfs_node> id = node_of_pipe(call[0]);
  struct stat root {};
  if (!id || pool.open_root() != 0 || arckfs_fstat(pool.root(), &root) < 0) return false;
  if (const FileRef node = find_fifo(*id); !node || arckfs_fstat(node.get(), &status) < 0) {
    // The twin is all that is left of it.
    if (kernel(SYS_fstat, call[0], &status) < 0) return false;
    status.st_ino = id->inode;
    status.st_mode &= ~S_ISVTX;
    status.st_nlink = 0;
  }
  status.st_dev = pool.mount_device() != 0 ? pool.mount_device() : root.st_dev;
  call.reported = false;
  return true;
}

}  // namespace arckfs_internal::preload
