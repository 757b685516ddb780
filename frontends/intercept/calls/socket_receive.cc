// Calls that receive from a socket, or report an address. A twin's address is given as the name
// that was bound, and an envelope as the file that is in it.
#include <algorithm>
#include <cstring>
#include <utility>

#include "frontends/intercept/calls/envelopes.h"
#include "frontends/intercept/calls/held_pipes.h"
#include "frontends/intercept/calls/socket_twins.h"
#include "frontends/intercept/calls/sockets.h"

namespace arckfs_internal::preload {
namespace {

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
bool wants_address(void* address, socklen_t room) {
  return address != nullptr && static_cast<int>(room) >= 0 &&
         writable(address, std::min(room, ReceivedAddress::kBytes));
}

// For a call that fills in the address at argument `index`. Any socket's peer may be bound in the
// pool.
long with_bound_name(Call& call, bool blocks, size_t index) {
  socklen_t* const room = call[index + 1];
  if (call.arguments[index] == 0 || !writable(room) || !wants_address(call[index], *room))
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

// Puts a descriptor of the pool in place of each envelope that a message has brought. One that
// cannot be opened stays, as a descriptor whose every read and write fails.
void open_envelopes(Call& call, msghdr& message) {
  for_each_passed_descriptor(message.msg_control, message.msg_controllen, [&](int& descriptor) {
    const Section section;
    FileRef file = open_envelope(descriptor);
    if (!file) return look_for_pipe(descriptor);
    call.reported = false;
    // The envelope is closed first, since its number may be the last that the process may have.
    Descriptors& table = descriptors();
    table.note_closed(descriptor);
    kernel(SYS_close, descriptor);
    descriptor = std::max(table.reserve(), -1);
    if (descriptor >= 0) {
      table.install(descriptor, std::move(file),
                    (call.integer(call.number == SYS_recvmsg ? 2 : 3) & MSG_CMSG_CLOEXEC) != 0);
    } else {
      message.msg_flags |= MSG_CTRUNC;
    }
  });
}

long receive_message(Call& call) {
  msghdr* const message = call[1];
  if (!writable(message)) return kPass;
  const bool is_named = wants_address(message->msg_name, message->msg_namelen);
  if (message->msg_controllen != 0) {
    pass_without_spares(call);  // It may bring descriptors.
  } else if (!is_named) {
    return kPass;
  }
  ReceivedAddress address;
  msghdr changed = *message;
  address.redirect(changed);
  call.reported = true;
  const long bytes = wait_in_kernel(
      {SYS_recvmsg,
       {call.arguments[0], to_word(is_named ? &changed : message), call.arguments[2]}});
  if (bytes < 0) return bytes;
  if (is_named) address.deliver(changed, *message);
  open_envelopes(call, *message);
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

long receive_in_batches(Call call, std::span<mmsghdr> messages) {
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

long receive_messages(Call& call) {
  pass_without_spares(call);
  std::span messages = messages_of(call);
  messages =
      messages.first(writable_bytes(messages.data(), messages.size_bytes()) / sizeof(mmsghdr));
  const auto is_named = [](const mmsghdr& each) { return each.msg_hdr.msg_name != nullptr; };
  const auto has_control = [](const mmsghdr& each) { return each.msg_hdr.msg_controllen != 0; };
  const bool any_named = std::ranges::any_of(messages, is_named);
  if (any_named ? socket_option(call[0], SO_DOMAIN) != AF_UNIX
                : std::ranges::none_of(messages, has_control)) {
    return kPass;
  }
  call.reported = true;
  const long received = any_named ? receive_in_batches(call, messages) : wait_in_kernel(call);
  for (long index = 0; index < std::min(received, std::ssize(messages)); ++index) {
    open_envelopes(call, messages[index].msg_hdr);
  }
  return received;
}

ROUTES kReceivingRoutes = std::to_array<Route>({
    {SYS_accept, on_socket<accept_peer>},
    {SYS_accept4, on_socket<accept_peer>},
    {SYS_getpeername, on_socket<get_name>},
    {SYS_getsockname, on_socket<get_name>},
    {SYS_recvfrom, on_socket<receive_from>},
    {SYS_recvmmsg, on_socket<receive_messages>},
    {SYS_recvmsg, on_socket<receive_message>},
});

}  // namespace

}  // namespace arckfs_internal::preload
