// Older calls, each restated as the newer one that covers it.
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kHere = AT_FDCWD;

// The newer call takes a directory, then the older one's `kCount` arguments, then `kFlags`.
template <long kNumber, size_t kCount, int kFlags = 0>
long from_working_directory(Call& call) {
  Arguments arguments{kHere};
  for (size_t index = 0; index < kCount; ++index) arguments[index + 1] = call.arguments[index];
  arguments[kCount + 1] = kFlags;
  call.number = kNumber;
  call.arguments = arguments;
  return kAgain;
}

template <long kNumber>
long both_from_working_directory(Call& call) {
  return call.become(kNumber, kHere, call[0], kHere, call[1], 0);
}

long create(Call& call) {
  return call.become(SYS_openat, kHere, call[0], O_CREAT | O_WRONLY | O_TRUNC, call[1]);
}

long rename_at(Call& call) {
  return call.become(SYS_renameat2, call[0], call[1], call[2], call[3], 0);
}

long link_from_here(Call& call) { return call.become(SYS_symlinkat, call[0], kHere, call[1]); }

ROUTES kAliasRoutes = std::to_array<Route>({
    {SYS_access, from_working_directory<SYS_faccessat, 2>},
    {SYS_chmod, from_working_directory<SYS_fchmodat, 2>},
    {SYS_chown, from_working_directory<SYS_fchownat, 3>},
    {SYS_creat, create},
    {SYS_lchown, from_working_directory<SYS_fchownat, 3, kNoFollow>},
    {SYS_link, both_from_working_directory<SYS_linkat>},
    {SYS_lstat, from_working_directory<SYS_newfstatat, 2, kNoFollow>},
    {SYS_mkdir, from_working_directory<SYS_mkdirat, 2>},
    {SYS_mknod, from_working_directory<SYS_mknodat, 3>},
    {SYS_open, from_working_directory<SYS_openat, 3>},
    {SYS_readlink, from_working_directory<SYS_readlinkat, 3>},
    {SYS_rename, both_from_working_directory<SYS_renameat2>},
    {SYS_renameat, rename_at},
    {SYS_rmdir, from_working_directory<SYS_unlinkat, 1, AT_REMOVEDIR>},
    {SYS_stat, from_working_directory<SYS_newfstatat, 2>},
    {SYS_symlink, link_from_here},
    {SYS_unlink, from_working_directory<SYS_unlinkat, 1>},
    {SYS_utimes, from_working_directory<SYS_futimesat, 2>},
});

}  // namespace

}  // namespace arckfs_internal::preload
