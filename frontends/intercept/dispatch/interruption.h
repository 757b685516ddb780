// Which calls a signal may take out of a wait for the controller, and what becomes of them.
//
// Handlers are held back during a Section. So the library gives the wait up, the call fails with
// nothing changed, its Section ends and they run. It is then made again, or gives EINTR. A step
// that follows a change, or that could not be made twice, is in a libfs::Uninterruptible.
#pragma once

#include "frontends/intercept/base/numbers.h"
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// These change nothing, so whatever they give after an ended wait can be thrown away.
inline constexpr auto kCallsThatOnlyLook = std::to_array<long>(
    {SYS_access,     SYS_faccessat,  SYS_faccessat2, SYS_fstat,      SYS_fstatfs,   SYS_getcwd,
     SYS_lstat,      SYS_newfstatat, SYS_readlink,   SYS_readlinkat, SYS_stat,      SYS_statfs,
     SYS_statx,      SYS_getxattr,   SYS_lgetxattr,  SYS_fgetxattr,  SYS_listxattr, SYS_llistxattr,
     SYS_flistxattr, kSysGetxattrat, kSysListxattrat});

inline constexpr auto kWaitsOfCalls = [] {
  std::array<libfs::Waits, kCallNumbers> waits{};
  waits.fill(libfs::Waits::kNeverEnd);
  for (const long number : kCallsThatOnlyLook) waits[number] = libfs::Waits::kMayEnd;
  for (const long number : std::to_array<long>(
           {// Data
            SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write, SYS_writev,
            SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_getdents64, SYS_lseek, SYS_ftruncate,
            SYS_truncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_readahead,
            SYS_sendfile, SYS_splice, SYS_copy_file_range, SYS_mmap, SYS_msync, SYS_fcntl,
            SYS_flock, SYS_ioctl,
            // Names
            SYS_open, SYS_openat, SYS_openat2, SYS_creat, SYS_mkdir, SYS_mkdirat, SYS_mknod,
            SYS_mknodat, SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_unlink, SYS_unlinkat,
            SYS_rmdir, SYS_rename, SYS_renameat, SYS_renameat2, SYS_chdir, SYS_fchdir, SYS_execve,
            SYS_execveat,
            // Attributes
            SYS_chmod, SYS_fchmod, SYS_fchmodat, kSysFchmodat2, SYS_chown, SYS_lchown, SYS_fchown,
            SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_setxattr,
            SYS_lsetxattr, SYS_fsetxattr, kSysSetxattrat, SYS_removexattr, SYS_lremovexattr,
            SYS_fremovexattr, kSysRemovexattrat})) {
    waits[number] = libfs::Waits::kMayEnd;
  }
  return waits;
}();

// Tells the library how signals are held back. Before attaching.
void let_signals_end_waits();

// For a call in which a wait has ended. Returns its result, or kAgain to dispatch it afresh.
[[gnu::cold]] long after_ended_wait(long number, long result);

}  // namespace arckfs_internal::preload
