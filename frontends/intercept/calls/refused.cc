// Calls that the pool does not serve. Each fails, rather than reach a stand-in or a host file that
// the pool hides, and where it can with the errno that makes programs try another way.
#include <linux/bpf.h>
#include <linux/kcmp.h>
#include <linux/kexec.h>
#include <sys/mount.h>

#include "frontends/intercept/base/numbers.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {
namespace {

// The indices are those of the arguments to look at.
template <int kError, size_t... kIndices>
long descriptor(Call& call) {
  for (const size_t index : {kIndices...}) {
    const long result = on_open_descriptor(call[index], [](FileRef& /*file*/) { return -kError; });
    if (result != kPass) return result;
  }
  return kPass;
}

template <int kFlags, size_t... kIndices>
long path(Call& call) {
  for (const size_t index : {kIndices...}) {
    const long result = refuse_path(call, {AT_FDCWD, index, kFlags}, EOPNOTSUPP);
    if (result != kPass) return result;
  }
  return kPass;
}

// Each index is that of a directory, which a path follows. The calls spell their flags differently,
// and it is safe to stop at a link.
template <size_t... kIndices>
long path_at(Call& call) {
  for (const size_t index : {kIndices...}) {
    const PathArgument argument{call[index], index + 1, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH};
    if (const long result = refuse_path(call, argument, EOPNOTSUPP); result != kPass) return result;
  }
  return kPass;
}

long mount(Call& call) {
  // The source is a path only for some kinds of mount, and "tmpfs" is not one in the pool.
  const char* source = call[0];
  const bool source_is_path =
      (call.arguments[3] & (MS_BIND | MS_MOVE)) != 0 || (readable(source) && *source == '/');
  return source_is_path ? path<0, 0, 1>(call) : path<0, 1>(call);
}

long configure_mount(Call& call) {
  const int command = call[1];
  if (command == FSCONFIG_SET_FD) return descriptor<EOPNOTSUPP, 4>(call);
  if (command != FSCONFIG_SET_PATH && command != FSCONFIG_SET_PATH_EMPTY) return kPass;
  return refuse_path(call, {call[4], 3, AT_EMPTY_PATH}, EOPNOTSUPP);
}

long load_kernel(Call& call) {
  if ((call.arguments[4] & KEXEC_FILE_UNLOAD) != 0) return kPass;
  return (call.arguments[4] & KEXEC_FILE_NO_INITRAMFS) != 0 ? descriptor<EOPNOTSUPP, 0>(call)
                                                            : descriptor<EOPNOTSUPP, 0, 1>(call);
}

// The path of a pinned object is the first of the attributes.
long use_bpf(Call& call) {
  const long* attributes = call[1];
  if ((call.integer(0) == BPF_OBJ_PIN || call.integer(0) == BPF_OBJ_GET) && readable(attributes)) {
    const char* path = from_word<const char*>(*attributes);
    if (readable(path) && *path == '/' && find_entrance(AT_FDCWD, path, 0)) return -EOPNOTSUPP;
  }
  return pass_without_spares(call);
}

// With STATMOUNT_BY_FD, the second word of the request is a descriptor.
long describe_mount(Call& call) {
  constexpr int kByDescriptor = 1;
  const int* request = call[0];
  if ((call.integer(3) & kByDescriptor) == 0 || !readable(request, 2 * sizeof(int))) return kPass;
  return on_descriptor(request[1], [](FileRef& /*file*/) { return -EOPNOTSUPP; });
}

long open_by_kernel_handle(Call& call) {
  const long result = descriptor<EOPNOTSUPP, 0>(call);
  return result == kPass ? pass_without_spares(call) : result;
}

// kcmp() would compare stand-ins; but two files may have had the same one, and one file two.
long compare_processes(Call& call) {
  if (call.integer(2) != KCMP_FILE) return kPass;
  const long self = kernel(SYS_getpid);
  const long result = call.integer(0) == self ? descriptor<EOPNOTSUPP, 3>(call) : kPass;
  return result == kPass && call.integer(1) == self ? descriptor<EOPNOTSUPP, 4>(call) : result;
}

ROUTES kRefusedRoutes = std::to_array<Route>({
    {SYS_getdents, descriptor<ENOSYS, 0>},
    {kSysCachestat, descriptor<EOPNOTSUPP, 0>},
    {SYS_kcmp, compare_processes},

    {SYS_inotify_add_watch, path<0, 1>},
    {SYS_fanotify_mark, path_at<3>},
    {SYS_open_by_handle_at, open_by_kernel_handle},

    {SYS_bpf, use_bpf},
    {SYS_finit_module, descriptor<EOPNOTSUPP, 0>},
    {SYS_fsconfig, configure_mount},
    {SYS_kexec_file_load, load_kernel},
    {SYS_mount, mount},
    {SYS_move_mount, path_at<0, 2>},
    {SYS_pivot_root, path<0, 0, 1>},
    {SYS_quotactl, path<0, 1>},
    {SYS_quotactl_fd, descriptor<EOPNOTSUPP, 0>},
    {kSysStatmount, describe_mount},
});
// These start with a path.
ROUTES kRefusedPathRoutes =
    routes_to(path<0, 0>, SYS_acct, SYS_chroot, SYS_swapoff, SYS_swapon, SYS_umount2, SYS_uselib);
// These start with a directory and a path.
ROUTES kRefusedPathAtRoutes =
    routes_to(path_at<0>, kSysFileGetattr, kSysFileSetattr, SYS_name_to_handle_at, SYS_fspick,
              SYS_mount_setattr, SYS_open_tree, kSysOpenTreeAttr);

}  // namespace

}  // namespace arckfs_internal::preload
