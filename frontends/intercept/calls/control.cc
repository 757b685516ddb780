// fcntl(), ioctl() and flock(). Probes get the answers that tmpfs gives.
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/fifos.h"
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {
namespace {

// F_GETOWNER_UIDS, F_DUPFD_QUERY and F_CREATED_QUERY, which libc's headers lack.
constexpr int kGetOwnerUids = 17;
constexpr int kQueryDuplicate = 1027;
constexpr int kQueryCreated = 1028;

// Runs `wait()`, which may take any time. A child that is forked meanwhile must not be left with
// this thread's reference, or the open file and its locks would last as long as that child.
template <typename Wait>
int as_lock_sleeper(const FileRef& file, Wait wait) {
  if (libfs::single_threaded()) return wait();
  Process& process = this_process();
  LockSleeper self{file.shared(), nullptr};
  {
    const Guard guard(process.lock);
    self.next = std::exchange(process.lock_sleepers, &self);
  }
  const int result = wait();
  const Guard guard(process.lock);
  LockSleeper** link = &process.lock_sleepers;
  while (*link != &self) link = &(*link)->next;
  *link = self.next;
  return result;
}

long lock_whole_file(Call& call) {
  const int operation = call[1];
  if ((operation & LOCK_MAND) != 0)
    return kPass;  // Linux answers that without looking at the file.
  return on_descriptor(call[0], [&](FileRef& file) {
    const auto lock = [&] { return arckfs_flock(file.get(), operation); };
    return (operation & (LOCK_NB | LOCK_UN)) != 0 ? lock() : as_lock_sleeper(file, lock);
  });
}

int lock_range(int descriptor, FileRef& file, int command, struct flock* range) {
  const bool asks = command == F_GETLK || command == F_OFD_GETLK;
  if (!(asks ? writable(range) : readable(range))) return is_path_only(file) ? -EBADF : -EFAULT;
  if (command != F_SETLK && command != F_SETLKW) return arckfs_lock(file.get(), command, range);
  // libarckfs would take a vfork child's lock for its parent's.
  if (this_process().shares_memory) return -ENOLCK;
  this_process().used_record_locks.store(true, std::memory_order_relaxed);
  struct flock given = *range;
  const int result = arckfs_lock(file.get(), command, &given);
  if (result != 0 || given.l_type == F_UNLCK) return result;
  if (command == F_SETLK || descriptors().get(descriptor).shared() == file.shared()) {
    file.shared()->took_locks = true;
    return 0;
  }
  // Another thread has closed the descriptor meanwhile. As on Linux, the lock does not outlast
  // that.
  const libfs::Uninterruptible scope;
  given.l_type = F_UNLCK;
  arckfs_lock(file.get(), F_SETLK, &given);
  return -EBADF;
}

// glibc 2.41 and later act on a cancellation only at their own instruction. Earlier ones have made
// it asynchronous.
long wait_for_range(Call& call) {
  if (!descriptors().claims(call[0])) return kPass;
  if (cancellation_used.load(std::memory_order_relaxed)) pthread_testcancel();
  const Section section{Section::Cancellable{}};
  FileRef file = descriptors().get(call[0]);
  if (!file) return leave_closed(call[0]);
  return as_lock_sleeper(file, [&] { return lock_range(call[0], file, call[1], call[2]); });
}

int exchange_write_hint(FileRef& file, int command, uint64_t* hint) {
  if (command == F_GET_RW_HINT) return copy_out(hint, file.shared()->write_hint.load());
  if (!readable(hint)) return -EFAULT;
  if (*hint > RWH_WRITE_LIFE_EXTREME) return -EINVAL;
  file.shared()->write_hint = *hint;
  return 0;
}

long control_open_file(Call& call, FileRef& file) {
  switch (const int command = call[1]) {
    case F_SETFL:
      return arckfs_set_flags(file.get(), call[2]);
    case F_GETLK:
    case F_SETLK:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
      return lock_range(call[0], file, command, call[2]);
    case F_GET_RW_HINT:
    case F_SET_RW_HINT:
      return exchange_write_hint(file, command, call[2]);
    case F_GETLEASE:
      return F_UNLCK;
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
      return -EBADF;
    // A regular file only remembers these, and the stand-in does that as well.
    case F_SETOWN:
    case F_SETOWN_EX:
    case F_SETSIG:
      descriptors().never_reuse(call[0]);
      return kPass;
    case F_GETOWN:
    case F_GETOWN_EX:
    case F_GETSIG:
    case kGetOwnerUids:
      return kPass;
    default:
      return -EINVAL;
  }
}

long is_same_open_file(const FileRef& file, int other) {
  if (const FileRef pooled = descriptors().get(other))
    return pooled.shared() == file.shared() ? 1 : 0;
  return descriptors().claims(other) || kernel(SYS_fcntl, other, F_GETFD) < 0 ? -EBADF : 0;
}

bool is_about_record_lock(int command) {
  constexpr std::array kCommands{F_GETLK,     F_SETLK,     F_SETLKW,
                                 F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW};
  return std::ranges::count(kCommands, command) != 0;
}

long control_file(Call& call) {
  const int descriptor = call[0];
  const int command = call[1];
  if (may_be_fifo(descriptor) && is_about_record_lock(command)) return lock_host_range(call);
  if (command == F_SETLKW || command == F_OFD_SETLKW) return wait_for_range(call);
  const bool duplicates = command == F_DUPFD || command == F_DUPFD_CLOEXEC;
  const long result = on_descriptor(descriptor, [&](FileRef& file) -> long {
    Descriptors& table = descriptors();
    if (duplicates) return table.duplicate(descriptor, call[2], command == F_DUPFD_CLOEXEC);
    switch (command) {
      case F_GETFD:
        return table.closes_on_exec(descriptor) ? FD_CLOEXEC : 0;
      case F_SETFD:
        table.set_close_on_exec(descriptor, (call.integer(2) & FD_CLOEXEC) != 0);
        return 0;
      case F_GETFL:
        return libfs::has_moved(file.get()) ? libfs::kMovedToMount : arckfs_get_flags(file.get());
      case kQueryCreated:
        return libfs::was_created(file.get()) ? 1 : 0;
      case kQueryDuplicate:
        return is_same_open_file(file, call[2]);
      default:
        return is_path_only(file) ? -EBADF : control_open_file(call, file);
    }
  });
  return result == kPass && duplicates ? pass_without_spares(call) : result;
}

int set_nonblocking(arckfs_file* file, const int* wanted) {
  if (!readable(wanted)) return -EFAULT;
  const int flags = arckfs_get_flags(file) & ~O_NONBLOCK;
  return arckfs_set_flags(file, *wanted != 0 ? flags | O_NONBLOCK : flags);
}

// Nothing about a file is ever signalled, so only the state that it is in can be asked for.
int set_asynchronous(arckfs_file* file, const int* wanted) {
  if (!readable(wanted)) return -EFAULT;
  return (*wanted != 0) == ((arckfs_get_flags(file) & O_ASYNC) != 0) ? 0 : -ENOTTY;
}

template <typename T>
int answer(T* out, long value) {
  return copy_out(out, static_cast<T>(value));
}

int measure(arckfs_file* file, unsigned request, Argument out) {
  struct stat status {};
  if (const int error = arckfs_fstat(file, &status); error < 0) return error;
  if (request == FIGETBSZ) return answer<int>(out, status.st_blksize);
  if (request == FIOQSIZE) return answer<int64_t>(out, status.st_blocks * S_BLKSIZE);
  if (!S_ISREG(status.st_mode)) return -ENOTTY;
  const off_t offset = arckfs_lseek(file, 0, SEEK_CUR);
  return offset < 0 ? static_cast<int>(offset) : answer<int>(out, status.st_size - offset);
}

// Files cannot share pages, which Linux says only if nothing else is wrong.
int refuse_clone(const FileRef& to, int source) {
  const FileRef from = descriptors().get(source);
  if (!from) {
    const long flags = descriptors().claims(source) ? -1 : kernel(SYS_fcntl, source, F_GETFL);
    return flags < 0 || (flags & O_PATH) != 0 ? -EBADF : -EXDEV;
  }
  if (is_path_only(from)) return -EBADF;
  for (const FileRef* file : {&from, &to}) {
    struct stat status {};
    if (arckfs_fstat(file->get(), &status) == 0 && S_ISDIR(status.st_mode)) return -EISDIR;
  }
  const int reading = arckfs_get_flags(from.get()) & O_ACCMODE;
  const int writing = arckfs_get_flags(to.get()) & (O_ACCMODE | O_APPEND);
  const bool allowed =
      (reading == O_RDONLY || reading == O_RDWR) && (writing == O_WRONLY || writing == O_RDWR);
  return allowed ? -EOPNOTSUPP : -EBADF;
}

long control_device(Call& call) {
  if (static_cast<unsigned>(call[1]) == FICLONE) pass_without_spares(call);
  return on_open_descriptor(call[0], [&](FileRef& file) {
    switch (const unsigned request = call[1]) {
      case FIOCLEX:
      case FIONCLEX:
        descriptors().set_close_on_exec(call[0], request == FIOCLEX);
        return 0;
      case FIONBIO:
        return set_nonblocking(file.get(), call[2]);
      case FIOASYNC:
        return set_asynchronous(file.get(), call[2]);
      case FIONREAD:
      case FIGETBSZ:
      case FIOQSIZE:
        return measure(file.get(), request, call[2]);
      case FICLONE:
        return refuse_clone(file, call[2]);
      case FICLONERANGE:
      case FIDEDUPERANGE:
      case FS_IOC_FIEMAP:
        return -EOPNOTSUPP;
      default:
        return -ENOTTY;
    }
  });
}

ROUTES kControlRoutes = std::to_array<Route>({
    {SYS_fcntl, control_file},
    {SYS_ioctl, control_device},
    {SYS_flock, lock_whole_file},
});

}  // namespace

}  // namespace arckfs_internal::preload
