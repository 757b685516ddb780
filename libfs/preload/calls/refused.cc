// Calls that the pool does not serve. Each fails, rather than reach a stand-in or a host file that
// the pool hides, and where it can with the errno that makes programs try another way.
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "libfs/preload/calls/numbers.h"
#include "libfs/preload/mount.h"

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
  const bool source_is_path = (call.arguments[3] & (MS_BIND | MS_MOVE)) != 0;
  return source_is_path ? path<0, 0, 1>(call) : path<0, 1>(call);
}

// A stand-in is a socket, but what it stands for is not.
constexpr Handler kNotSocket = descriptor<ENOTSOCK, 0>;

long take_descriptors(Call& call) {
  const long result = kNotSocket(call);
  return result == kPass ? pass_without_spares(call) : result;
}

long receive_message(Call& call) {
  const msghdr* message = call[1];
  return plausible(message) && message->msg_controllen != 0 ? take_descriptors(call)
                                                            : kNotSocket(call);
}

long with_address(Call& call, const sockaddr_un* address, size_t bytes) {
  if (const long result = kNotSocket(call); result != kPass) return result;
  constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);
  if (!plausible(address) || bytes <= kPathOffset || bytes > sizeof(*address) ||
      address->sun_family != AF_UNIX || address->sun_path[0] == '\0') {
    return kPass;
  }
  std::array<char, sizeof(*address)> name{};
  std::memcpy(name.data(), address->sun_path, bytes - kPathOffset);
  if (!find_entrance(AT_FDCWD, name.data(), 0) || is_mounted()) return kPass;
  return call.number == SYS_bind ? -EOPNOTSUPP : -ECONNREFUSED;
}

template <size_t kIndex>
long addressed(Call& call) {
  return with_address(call, call[kIndex], static_cast<socklen_t>(call[kIndex + 1]));
}

long send_message(Call& call) {
  const msghdr* message = call[1];
  if (!plausible(message)) return kPass;
  return with_address(call, static_cast<sockaddr_un*>(message->msg_name), message->msg_namelen);
}

constexpr auto kRefusedRoutes = std::to_array<Route>({
    {SYS_tee, descriptor<EINVAL, 0, 1>},
    {SYS_vmsplice, descriptor<EBADF, 0>},
    {SYS_getdents, descriptor<ENOSYS, 0>},
    {kSysCachestat, descriptor<EOPNOTSUPP, 0>},

    {kSysFileGetattr, path_at<0>},
    {kSysFileSetattr, path_at<0>},

    {SYS_inotify_add_watch, path<0, 1>},
    {SYS_fanotify_mark, path_at<3>},
    {SYS_name_to_handle_at, path_at<0>},

    {SYS_acct, path<0, 0>},
    {SYS_chroot, path<0, 0>},
    {SYS_fspick, path_at<0>},
    {SYS_mount, mount},
    {SYS_mount_setattr, path_at<0>},
    {SYS_move_mount, path_at<0, 2>},
    {SYS_open_tree, path_at<0>},
    {kSysOpenTreeAttr, path_at<0>},
    {SYS_pivot_root, path<0, 0, 1>},
    {SYS_quotactl, path<0, 1>},
    {SYS_quotactl_fd, descriptor<EOPNOTSUPP, 0>},
    {SYS_swapoff, path<0, 0>},
    {SYS_swapon, path<0, 0>},
    {SYS_umount2, path<0, 0>},
    {SYS_uselib, path<0, 0>},

    {SYS_accept, take_descriptors},
    {SYS_accept4, take_descriptors},
    {SYS_bind, addressed<1>},
    {SYS_connect, addressed<1>},
    {SYS_getpeername, kNotSocket},
    {SYS_getsockname, kNotSocket},
    {SYS_getsockopt, kNotSocket},
    {SYS_listen, kNotSocket},
    {SYS_recvfrom, kNotSocket},
    {SYS_recvmmsg, take_descriptors},
    {SYS_recvmsg, receive_message},
    {SYS_sendmmsg, kNotSocket},
    {SYS_sendmsg, send_message},
    {SYS_sendto, addressed<4>},
    {SYS_setsockopt, kNotSocket},
    {SYS_shutdown, kNotSocket},
});

}  // namespace

Routes refused_routes() { return kRefusedRoutes; }

}  // namespace arckfs_internal::preload
