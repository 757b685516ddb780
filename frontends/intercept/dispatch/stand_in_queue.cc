#include "frontends/intercept/dispatch/stand_in_queue.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "corestate/base/mapping.h"
#include "frontends/common/fields.h"
#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {
namespace {

// A peer sends a few system calls after it has connected, unless it is stopped.
constexpr int kLongestWaitForPeerMs = 10'000;

// One byte, with room for one descriptor.
struct Parcel {
  Parcel() = default;
  Parcel(const Parcel&) = delete;

  [[nodiscard]] cmsghdr* rights() { return CMSG_FIRSTHDR(&message); }

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &part, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

// Anyone may connect to the listener, and must not be sent the descriptor.
long accept_own(int listener) {
  for (int left = SOMAXCONN; left > 0; --left) {
    const long peer = kernel(SYS_accept4, listener, nullptr, nullptr, SOCK_CLOEXEC);
    ucred who{};
    socklen_t length = sizeof(who);
    if (peer < 0 || (kernel(SYS_getsockopt, peer, SOL_SOCKET, SO_PEERCRED, &who, &length) == 0 &&
                     who.pid == kernel(SYS_getpid))) {
      return peer;
    }
    kernel(SYS_close, peer);
  }
  return -EAGAIN;
}

// Returns the stand-in's new peer. With no directory, the listener has an abstract name.
long connect_by_way_of(int stand_in, std::string_view directory) {
  const Descriptor listener(
      static_cast<int>(kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  if (!listener.valid()) return listener.get();
  std::string name = std::string(directory) + "/.arckfs-move-";
  frontends::write_fields(name, random_word(), random_word());
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path + (directory.empty() ? 1 : 0), name.size());
  if (const long error = kernel(SYS_bind, listener.get(), &address, sizeof(address))) return error;
  long result = kernel(SYS_listen, listener.get(), SOMAXCONN);
  if (result == 0) result = kernel(SYS_connect, stand_in, &address, sizeof(address));
  if (!directory.empty()) kernel(SYS_unlink, name.c_str());
  return result < 0 ? result : accept_own(listener.get());
}

}  // namespace

bool is_stand_in(int descriptor) {
  int domain = 0;
  socklen_t length = sizeof(domain);
  return kernel(SYS_getsockopt, descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &length) == 0;
}

bool is_connected(int stand_in) {
  sockaddr_un address{};
  socklen_t length = sizeof(address);
  return kernel(SYS_getpeername, stand_in, &address, &length) == 0;
}

long new_stand_in() { return kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// An abstract name does not reach a stand-in that was made in another network namespace.
long queue_in_stand_in(int stand_in, int descriptor) {
  long connected = 0;
  for (const std::string_view directory : {"", "/dev/shm", "/tmp"}) {
    connected = connect_by_way_of(stand_in, directory);
    if (connected >= 0 || connected == -EISCONN) break;
  }
  if (connected < 0) return connected;
  const Descriptor peer(static_cast<int>(connected));
  Parcel parcel;
  *parcel.rights() = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(parcel.rights()), &descriptor, sizeof(int));
  return std::min(kernel(SYS_sendmsg, peer.get(), &parcel.message, MSG_NOSIGNAL), 0L);
}

long peek_at_queued(int stand_in) {
  if (!is_connected(stand_in)) return kNothingQueued;
  pollfd arrival{stand_in, POLLIN, 0};
  while (kernel(SYS_poll, &arrival, 1, kLongestWaitForPeerMs) == -EINTR) continue;
  Parcel parcel;
  const long bytes =
      kernel(SYS_recvmsg, stand_in, &parcel.message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (bytes < 0) return bytes;
  const cmsghdr* const rights = parcel.rights();
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    return (parcel.message.msg_flags & MSG_CTRUNC) != 0 ? -EMFILE : -ECONNRESET;
  }
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(int));
  return descriptor;
}

}  // namespace arckfs_internal::preload
