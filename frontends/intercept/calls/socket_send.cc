// sendmsg() and sendmmsg(), whose messages may have an address in the pool, and may pass its
// descriptors. Each of those is sent in an envelope, or with the mount up as a real descriptor.
#include <algorithm>
#include <climits>
#include <vector>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/calls/envelopes.h"
#include "frontends/intercept/calls/sockets.h"
#include "frontends/intercept/dispatch/real_descriptors.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// The kernel's SCM_MAX_FD.
constexpr size_t kMostPassedDescriptors = 253;

bool passes_pool_descriptor(const Call& call, const msghdr& message) {
  const Descriptors& table = descriptors();
  if (table.end() == 0 || message.msg_controllen > INT_MAX ||
      !readable(message.msg_control, message.msg_controllen)) {
    return false;
  }
  bool found = false;
  for_each_passed_descriptor(message.msg_control, message.msg_controllen,
                             [&](int each) { found |= table.claims(each); });
  return found && socket_option(call[0], SO_DOMAIN) == AF_UNIX;
}

// A copy of a message's control messages, with envelopes in place of the pool's descriptors.
class PackedControl {
 public:
  // Makes the message lead to the copy. Returns 0 or a negative errno.
  int pack(msghdr& message) {
    const Section section;
    const auto* const given = static_cast<const char*>(message.msg_control);
    control_.assign(given, given + message.msg_controllen);
    message.msg_control = control_.data();
    std::vector<int*> passed;
    for_each_passed_descriptor(control_.data(), control_.size(),
                               [&](int& each) { passed.push_back(&each); });
    if (passed.size() > kMostPassedDescriptors) return -EINVAL;
    // An envelope could take the number of one that is closed.
    if (!std::ranges::all_of(passed, [](const int* each) { return is_open(*each); })) return -EBADF;
    for (int* each : passed) {
      const FileRef file = descriptors().get(*each);
      if (!file) continue;
      // A file moves to the mount by way of its stand-in, which a receiver would not share. So it
      // moves now, if it ever can.
      if (pool.mount_device() != 0 || libfs::has_moved(file.get())) {
        const int error = make_real(*each, file);
        if (error == 0) continue;
        if (libfs::has_moved(file.get())) return error;
      }
      *each = envelopes_.emplace_back(make_envelope(file.get())).get();
      if (*each < 0) return *each;
    }
    return 0;
  }

 private:
  static bool is_open(int descriptor) {
    return descriptors().claims(descriptor) ? static_cast<bool>(descriptors().get(descriptor))
                                            : kernel(SYS_fcntl, descriptor, F_GETFD) >= 0;
  }

  std::vector<char> control_;
  std::vector<Temporary> envelopes_;
};

bool concerns_pool(const Call& call, const msghdr& message) {
  return passes_pool_descriptor(call, message) ||
         names_pool(call, message.msg_name, message.msg_namelen);
}

long send_to_address(Call& call, msghdr& message, int flags) {
  const Call sending{SYS_sendmsg, {call.arguments[0], to_word(&message), flags}};
  const long result =
      call_toward(call, message.msg_name, message.msg_namelen, [&](sockaddr_un& address) {
        message.msg_name = &address;
        message.msg_namelen = sizeof(address);
        return sending;
      });
  return result == kPass ? wait_in_kernel(sending) : result;
}

long send_one(Call& call, msghdr message, int flags) {
  if (!passes_pool_descriptor(call, message)) return send_to_address(call, message, flags);
  const Scratch<PackedControl> control(1);
  const int error = control.get()->pack(message);
  return error < 0 ? error : send_to_address(call, message, flags);
}

long send_message(Call& call) {
  const msghdr* const message = call[1];
  return readable(message) && concerns_pool(call, *message) ? send_one(call, *message, call[2])
                                                            : kPass;
}

// If any of the messages concerns the pool, they are sent one at a time.
long send_messages(Call& call) {
  const std::span messages = messages_of(call);
  if (std::ranges::none_of(
          messages, [&](const mmsghdr& each) { return concerns_pool(call, each.msg_hdr); })) {
    return kPass;
  }
  long sent = 0;
  for (mmsghdr& each : messages) {
    long result = send_one(call, each.msg_hdr, call[3]);
    if (result >= 0) result = copy_out(&each.msg_len, static_cast<unsigned>(result));
    if (result < 0) return sent > 0 ? sent : result;
    ++sent;
  }
  return sent;
}

ROUTES kSendingRoutes = std::to_array<Route>({
    {SYS_sendmmsg, on_socket<send_messages>},
    {SYS_sendmsg, on_socket<send_message>},
});

}  // namespace

}  // namespace arckfs_internal::preload
