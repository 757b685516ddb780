// What the calls on sockets share.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <climits>
#include <span>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/temporary.h"
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// A stand-in is a socket, but what it stands for is not.
inline long not_socket(Call& call) {
  return on_open_descriptor(call[0], [](FileRef& /*file*/) { return -ENOTSOCK; });
}

// Routes a call to its handler only if the descriptor is the host's.
template <Handler kHandler>
long on_socket(Call& call) {
  const long result = not_socket(call);
  return result == kPass ? kHandler(call) : result;
}

// The value of an option at the level SOL_SOCKET, or -1.
inline int socket_option(int socket, int name) {
  int value = -1;
  socklen_t bytes = sizeof(value);
  kernel(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &bytes);
  return value;
}

// Runs `visit(int&)` on each descriptor that the control messages pass. It stops at a malformed
// message, which the kernel refuses. The bytes must be readable.
template <typename Visit>
void for_each_passed_descriptor(void* control, size_t bytes, Visit visit) {
  for (size_t at = 0; at + sizeof(cmsghdr) <= bytes;) {
    auto* const part = reinterpret_cast<cmsghdr*>(static_cast<char*>(control) + at);
    const size_t length = part->cmsg_len;
    if (length < CMSG_LEN(0) || length > bytes - at) return;
    if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
      const size_t count = (length - CMSG_LEN(0)) / sizeof(int);
      for (int& each : std::span(reinterpret_cast<int*>(CMSG_DATA(part)), count)) visit(each);
    }
    at += CMSG_ALIGN(length);
  }
}

// The entries of a sendmmsg() or a recvmmsg() that the kernel would look at, up to the first that
// cannot be read.
inline std::span<mmsghdr> messages_of(const Call& call) {
  mmsghdr* const first = call[1];
  const size_t count = std::min<unsigned>(call[2], IOV_MAX);
  return {first, readable_bytes(first, count * sizeof(*first)) / sizeof(*first)};
}

// Whether the call would look the address up, and find its way into the pool.
bool names_pool(const Call& call, const void* address, socklen_t bytes);

// What the kernel knows in place of such an address.
struct Destination {
  sockaddr_un address;
  Temporary twin;  // To which the address leads, unless the name has led out of the pool.
};

// Returns 0, a negative errno, or kPass if the kernel can find the address in the mount.
long find_destination(Call& call, const void* address, socklen_t bytes, Destination& out);

// Makes a call that connects or sends to an address in the pool, or else returns kPass.
// `give(sockaddr_un&)` returns the call with that address in its place.
template <typename Give>
long call_toward(Call& call, const void* address, socklen_t bytes, Give give) {
  if (!names_pool(call, address, bytes)) return kPass;
  const Scratch<Destination> destination(1);
  const long result = find_destination(call, address, bytes, *destination.get());
  return result != 0 ? result : wait_in_kernel(give(destination.get()->address));
}

}  // namespace arckfs_internal::preload
