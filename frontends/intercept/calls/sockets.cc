// Calls on sockets. An address in the pool is left to the mount, or else stands for a twin.
#include "frontends/intercept/calls/sockets.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "frontends/intercept/calls/child_mask.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

constinit std::atomic<bool> uses_twins = false;

// A stand-in is a socket, but what it stands for is not.
long not_socket(Call& call) {
  return on_open_descriptor(call[0], [](FileRef& /*file*/) { return -ENOTSOCK; });
}

// Routes a call to its handler only if the descriptor is the host's.
template <Handler kHandler>
long on_socket(Call& call) {
  const long result = not_socket(call);
  return result == kPass ? kHandler(call) : result;
}

int socket_option(int socket, int name) {
  int value = -1;
  socklen_t bytes = sizeof(value);
  kernel(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &bytes);
  return value;
}

// With room for the NUL that a name need not have.
using SocketName = std::array<char, sizeof(sockaddr_un::sun_path) + 1>;

// Whether the call would look the address up, and find its way into the pool.
bool names_pool(const Call& call, const sockaddr_un* address, socklen_t bytes, SocketName& name) {
  constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);
  if (!plausible(address) || bytes <= kPathOffset || bytes > sizeof(*address) ||
      address->sun_family != AF_UNIX || address->sun_path[0] == '\0') {
    return false;
  }
  name = {};
  std::memcpy(name.data(), address->sun_path, bytes - kPathOffset);
  const bool sends = call.number != SYS_bind && call.number != SYS_connect;
  return find_entrance(AT_FDCWD, name.data(), call.number == SYS_bind ? kNoFollow : 0) &&
         socket_option(call[0], SO_DOMAIN) == AF_UNIX &&
         (!sends || socket_option(call[0], SO_TYPE) == SOCK_DGRAM);
}

bool leaves_to_mount(Call& call) {
  const bool mounted = is_mounted();
  if (mounted) report_fall_back(call);
  return mounted;
}

// Runs `serve(const Place&)`; or, if the name leads out of the pool, puts where into `outside` and
// returns kPass.
template <typename Serve>
long on_socket_name(const SocketName& name, int flags, sockaddr_un& outside, Serve serve) {
  Call lookup{SYS_openat, {to_word(name.data())}};
  long result = kAgain;
  for (int round = 0; result == kAgain; ++round) {
    result = round <= kMostRounds ? on_path(lookup, {AT_FDCWD, 0, flags}, serve) : -ELOOP;
  }
  const std::string_view path = static_cast<const char*>(lookup[0]);
  outside = {AF_UNIX, {}};
  if (result == kPass && path.copy(outside.sun_path, sizeof(outside.sun_path)) < path.size()) {
    result = -ENAMETOOLONG;
  }
  const Section section;
  for (const char* detour : lookup.detours) delete[] detour;
  return result;
}

int open_node(const Place& place, int flags, FileRef& out) {
  arckfs_file* node = nullptr;
  const int result =
      *place.path == '\0' && ((flags | place.flags) & AT_EMPTY_PATH) != 0
          ? arckfs_reopen(place.directory, O_PATH, &node)
          : arckfs_open(place.directory, place.path,
                        O_PATH | ((flags & kNoFollow) != 0 ? O_NOFOLLOW : 0), 0, &node);
  if (result == 0) out = FileRef::wrap(node);
  return result;
}

// As in the kernel, the node comes first, and goes again if the socket cannot be bound.
int bind_at(const Place& place, int socket, std::string_view name) {
  sweep_twins();
  struct stat status {};
  kernel(SYS_fstat, socket, &status);
  const ChildMask mask;
  int result = arckfs_mknod(place.directory, place.path, status.st_mode, 0);
  if (result < 0) return result == -EEXIST ? -EADDRINUSE : result;
  const FileRef node = find_socket(place, kNoFollow, status);
  if (!node || status.st_uid != libfs::maker_of_files(pool.fs()))
    return -EADDRINUSE;  // It was replaced.
  uses_twins = true;
  result = bind_twin(socket, node.get(), name);
  if (result < 0) arckfs_unlink(place.directory, place.path, 0);
  return result;
}

long bind_name(Call& call) {
  SocketName name;
  if (!names_pool(call, call[1], call[2], name) || leaves_to_mount(call)) return kPass;
  sockaddr_un outside;
  const long result = on_socket_name(name, kNoFollow, outside, [&](const Place& place) {
    return bind_at(place, call[0], name.data());
  });
  if (result != kPass) return result;
  call.reported = true;
  return kernel(SYS_bind, call[0], &outside, sizeof(outside));
}

// Runs `make(const sockaddr_un&)` with the address that the kernel has for the name.
template <typename Make>
long toward(const SocketName& name, Make make) {
  sockaddr_un address;
  const long twin = on_socket_name(name, 0, address, [&](const Place& place) {
    FileRef node;
    if (const int error = open_node(place, 0, node); error < 0) return error;
    const int opened = open_twin(node.get());
    if (opened >= 0) uses_twins = true;
    return opened;
  });
  if (twin == kPass) return make(address);
  if (twin < 0) return twin;
  {
    const Section section;
    address = {AF_UNIX, {}};
    magic_link(static_cast<int>(twin)).copy(address.sun_path, sizeof(address.sun_path));
  }
  const long result = make(address);
  kernel(SYS_close, twin);
  return result;
}

// For a call whose address is the argument at `kIndex`.
template <size_t kIndex>
long addressed(Call& call) {
  SocketName name;
  if (!names_pool(call, call[kIndex], call[kIndex + 1], name) || leaves_to_mount(call))
    return kPass;
  return toward(name, [&](const sockaddr_un& address) {
    Call changed = call;
    changed.arguments[kIndex] = to_word(&address);
    changed.arguments[kIndex + 1] = sizeof(address);
    return wait_in_kernel(changed);
  });
}

// Whether the message would pass one of the pool's descriptors, whose receiver would get a
// stand-in.
bool carries_pool_descriptor(msghdr message) {
  if (!plausible(message.msg_control) || descriptors().end() == 0) return false;
  const char* end = static_cast<char*>(message.msg_control) + message.msg_controllen;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    const size_t room = end - reinterpret_cast<char*>(part);
    if (part->cmsg_len < CMSG_LEN(0) || part->cmsg_len > room) return false;
    const std::span sent(reinterpret_cast<const int*>(CMSG_DATA(part)),
                         (part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS &&
        std::ranges::any_of(sent, [](int each) { return descriptors().claims(each); })) {
      return true;
    }
  }
  return false;
}

bool names_pool(const Call& call, const msghdr& message, SocketName& name) {
  return names_pool(call, static_cast<sockaddr_un*>(message.msg_name), message.msg_namelen, name);
}

long send_one(Call& call, msghdr message, int flags) {
  if (carries_pool_descriptor(message)) {
    pass_without_spares(call);  // The kernel then finds a closed one closed.
    if (carries_pool_descriptor(message)) return -EOPNOTSUPP;
  }
  SocketName name;
  if (!names_pool(call, message, name) || leaves_to_mount(call)) return kPass;
  return toward(name, [&](const sockaddr_un& address) {
    message.msg_name = const_cast<sockaddr_un*>(&address);
    message.msg_namelen = sizeof(address);
    return wait_in_kernel({SYS_sendmsg, {call.arguments[0], to_word(&message), flags}});
  });
}

long send_message(Call& call) {
  const msghdr* message = call[1];
  return plausible(message) ? send_one(call, *message, call[2]) : kPass;
}

// If any of the messages concerns the pool, they are sent one at a time.
long send_messages(Call& call) {
  if (!plausible(call[1])) return kPass;
  const std::span messages(static_cast<mmsghdr*>(call[1]), std::min<unsigned>(call[2], IOV_MAX));
  SocketName name;
  if (std::ranges::none_of(messages, [&](const mmsghdr& each) {
        return carries_pool_descriptor(each.msg_hdr) || names_pool(call, each.msg_hdr, name);
      })) {
    return kPass;
  }
  long sent = 0;
  for (mmsghdr& each : messages) {
    long result = send_one(call, each.msg_hdr, call[3]);
    if (result == kPass) {
      result = wait_in_kernel(
          {SYS_sendmsg, {call.arguments[0], to_word(&each.msg_hdr), call.arguments[3]}});
    }
    if (result < 0) return sent > 0 ? sent : result;
    each.msg_len = result;
    ++sent;
  }
  return sent;
}

// Has a call that fills in an address do so here, since a twin's is longer than the name that it
// stands for, and the program's buffer may have room only for that.
class ReceivedAddress {
 public:
  void* get() { return &address_; }
  // Gives the program the address, which took `given` bytes, as the kernel would.
  void deliver(socklen_t given, void* to, socklen_t& room) {
    restore_bound_name(address_, given);
    std::memcpy(to, &address_, std::min<size_t>({room, given, sizeof(address_)}));
    room = given;
  }

  // The same two steps for a message, of which the kernel is given a copy.
  void redirect(msghdr& copy) {
    copy.msg_name = get();
    copy.msg_namelen = kBytes;
  }
  void deliver(const msghdr& copy, msghdr& message) {
    deliver(copy.msg_namelen, message.msg_name, message.msg_namelen);
    message.msg_controllen = copy.msg_controllen;
    message.msg_flags = copy.msg_flags;
  }

  static constexpr socklen_t kBytes = sizeof(sockaddr_storage);

 private:
  sockaddr_storage address_{};
};

// A call with a bad buffer is left to the kernel, which gives EFAULT.
bool wants_address(const void* address, socklen_t room) {
  return static_cast<int>(room) >= 0 &&
         is_writable(address, std::min(room, ReceivedAddress::kBytes));
}

// For a call that fills in the address at argument `index`. Any socket's peer may be bound in the
// pool.
long with_bound_name(Call& call, bool blocks, size_t index) {
  socklen_t* const room = call[index + 1];
  if (!plausible(call[index]) || !is_writable(room, sizeof(*room)) ||
      !wants_address(call[index], *room))
    return kPass;
  ReceivedAddress address;
  socklen_t bytes = ReceivedAddress::kBytes;
  call.reported = true;
  Call changed = call;
  changed.arguments[index] = to_word(address.get());
  changed.arguments[index + 1] = to_word(&bytes);
  const long result = blocks ? wait_in_kernel(changed) : changed.to_kernel();
  if (result >= 0) address.deliver(bytes, call[index], *room);
  return result;
}

long get_name(Call& call) { return with_bound_name(call, false, 1); }

long receive_from(Call& call) { return with_bound_name(call, true, 4); }

long accept_peer(Call& call) {
  pass_without_spares(call);
  return with_bound_name(call, true, 1);
}

long receive_message(Call& call) {
  msghdr* message = call[1];
  if (!plausible(message)) return kPass;
  if (message->msg_controllen != 0) pass_without_spares(call);  // It may bring descriptors.
  if (!wants_address(message->msg_name, message->msg_namelen)) return kPass;
  ReceivedAddress address;
  msghdr changed = *message;
  address.redirect(changed);
  call.reported = true;
  const long bytes =
      wait_in_kernel({SYS_recvmsg, {call.arguments[0], to_word(&changed), call.arguments[2]}});
  if (bytes >= 0) address.deliver(changed, *message);
  return bytes;
}

bool wants_address(const mmsghdr& each) {
  return wants_address(each.msg_hdr.msg_name, each.msg_hdr.msg_namelen);
}

// A batch's copies are on the stack, since the thread may be cancelled while it waits.
constexpr size_t kMessagesPerBatch = 16;

long receive_batch(Call call, std::span<mmsghdr> messages) {
  std::array<ReceivedAddress, kMessagesPerBatch> addresses;
  std::array<mmsghdr, kMessagesPerBatch> copies;
  for (size_t index = 0; index < messages.size(); ++index) {
    copies[index] = messages[index];
    if (wants_address(messages[index])) addresses[index].redirect(copies[index].msg_hdr);
  }
  call.arguments[1] = to_word(copies.data());
  call.arguments[2] = std::ssize(messages);
  const long count = wait_in_kernel(call);
  for (long index = 0; index < count; ++index) {
    if (copies[index].msg_hdr.msg_name == addresses[index].get()) {
      addresses[index].deliver(copies[index].msg_hdr, messages[index].msg_hdr);
      messages[index].msg_len = copies[index].msg_len;
    } else {
      messages[index] = copies[index];
    }
  }
  return count;
}

long receive_messages(Call& call) {
  pass_without_spares(call);
  if (!plausible(call[1])) return kPass;
  const std::span messages(static_cast<mmsghdr*>(call[1]), std::min<unsigned>(call[2], IOV_MAX));
  if (std::ranges::none_of(messages,
                           [](const mmsghdr& each) { return plausible(each.msg_hdr.msg_name); }) ||
      socket_option(call[0], SO_DOMAIN) != AF_UNIX) {
    return kPass;
  }
  call.reported = true;
  const timespec* const time_left = call[4];  // which the kernel counts down
  long received = 0;
  for (std::span rest = messages; !rest.empty(); rest = messages.subspan(received)) {
    const long count = receive_batch(call, rest.first(std::min(rest.size(), kMessagesPerBatch)));
    if (count < 0) return received > 0 ? received : count;
    received += count;
    const bool timed_out = time_left != nullptr && time_left->tv_sec + time_left->tv_nsec == 0;
    if (std::cmp_less(count, kMessagesPerBatch) || timed_out) break;
    if ((call.integer(3) & MSG_WAITFORONE) != 0) call.arguments[3] |= MSG_DONTWAIT;
  }
  return received;
}

ROUTES kSocketRoutes = std::to_array<Route>({
    {SYS_accept, on_socket<accept_peer>},
    {SYS_accept4, on_socket<accept_peer>},
    {SYS_bind, on_socket<bind_name>},
    {SYS_connect, on_socket<addressed<1>>},
    {SYS_getpeername, on_socket<get_name>},
    {SYS_getsockname, on_socket<get_name>},
    {SYS_getsockopt, not_socket},
    {SYS_listen, not_socket},
    {SYS_recvfrom, on_socket<receive_from>},
    {SYS_recvmmsg, on_socket<receive_messages>},
    {SYS_recvmsg, on_socket<receive_message>},
    {SYS_sendmmsg, on_socket<send_messages>},
    {SYS_sendmsg, on_socket<send_message>},
    {SYS_sendto, on_socket<addressed<4>>},
    {SYS_setsockopt, not_socket},
    {SYS_shutdown, not_socket},
});

}  // namespace

FileRef find_socket(const Place& place, int flags, struct stat& status) {
  flags = (flags & (kNoFollow | AT_EMPTY_PATH)) | place.flags;
  FileRef node;
  if (arckfs_stat(place.directory, place.path, &status, flags) < 0 || !S_ISSOCK(status.st_mode) ||
      open_node(place, flags, node) < 0 || arckfs_fstat(node.get(), &status) < 0) {
    return {};
  }
  return S_ISSOCK(status.st_mode) ? std::move(node) : FileRef();
}

int unlink_with_twin(const Place& place, int flags) {
  struct stat status;
  const FileRef node = uses_twins.load(std::memory_order_relaxed)
                           ? find_socket(place, kNoFollow, status)
                           : FileRef();
  const int result = arckfs_unlink(place.directory, place.path, flags);
  if (node && result == 0 && status.st_nlink == 1) remove_twin(node.get());
  return result;
}

}  // namespace arckfs_internal::preload
