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

constexpr long kFirstPauseNs = 50'000;
constexpr long kLongestPauseNs = 10'000'000;

// F_GETOWNER_UIDS, F_DUPFD_QUERY and F_CREATED_QUERY, which libc's headers lack.
constexpr int kGetOwnerUids = 17;
constexpr int kQueryDuplicate = 1027;
constexpr int kQueryCreated = 1028;

// Repeats `attempt(FileRef&)` until the lock is free. Between attempts the thread holds nothing, so
// a signal handler may use the pool or jump away, and the thread may be cancelled.
template <typename Attempt>
long wait_for_lock(int descriptor, Attempt attempt) {
  const unsigned interruptions = this_thread.interruptions.load();
  // Another thread may give the number to another file meanwhile.
  std::pair<OpenFile*, uint64_t> first{};
  const auto attempt_same = [&](FileRef& file) -> long {
    const std::pair now(file.shared(), file.shared()->uses);
    if (first.first == nullptr) first = now;
    return now == first ? attempt(file) : -EBADF;
  };
  for (timespec pause{0, kFirstPauseNs};;
       pause.tv_nsec = std::min(2 * pause.tv_nsec, kLongestPauseNs)) {
    const long result = on_descriptor(descriptor, attempt_same);
    if (result == kPass && first.first != nullptr) return -EBADF;
    if (result != -EAGAIN && result != -EACCES) return result;
    const long slept = wait_in_kernel({SYS_nanosleep, {to_word(&pause)}});
    if (this_thread.interruptions.load() != interruptions) return -EINTR;
    if (slept == kRestart) return slept;
  }
}

long lock_whole_file(Call& call) {
  const int operation = call[1];
  if ((operation & LOCK_MAND) != 0)
    return kPass;  // Linux answers that without looking at the file.
  const auto attempt = [&](FileRef& file) { return arckfs_flock(file.get(), operation | LOCK_NB); };
  return (operation & LOCK_NB) != 0 ? on_descriptor(call[0], attempt)
                                    : wait_for_lock(call[0], attempt);
}

int lock_range(FileRef& file, int command, struct flock* range, bool may_deadlock = false) {
  const bool asks = command == F_GETLK || command == F_OFD_GETLK;
  if (!(asks ? writable(range) : readable(range))) return is_path_only(file) ? -EBADF : -EFAULT;
  if (command == F_SETLK) {
    // libarckfs would take a vfork child's lock for its parent's.
    if (this_process().shares_memory) return -ENOLCK;
    this_process().used_record_locks.store(true, std::memory_order_relaxed);
  }
  const int result = arckfs_internal::libfs::lock_range(file.get(), command, range, may_deadlock);
  if (command == F_SETLK && result == 0 && range->l_type != F_UNLCK) {
    file.shared()->took_locks = true;
  }
  return result;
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
      return lock_range(file, command, call[2]);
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
  if (command == F_SETLKW || command == F_OFD_SETLKW) {
    return wait_for_lock(descriptor, [&](FileRef& file) {
      return lock_range(file, command == F_SETLKW ? F_SETLK : F_OFD_SETLK, call[2],
                        command == F_SETLKW);
    });
  }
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
