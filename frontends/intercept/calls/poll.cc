// Waiting on descriptors. A file is always ready to be read and written, and never has any other
// event. A stand-in is a socket that has hung up, which ends any wait that it is part of.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <algorithm>
#include <climits>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/sleeps.h"
#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {
namespace {

constexpr short kAlwaysReady = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;

// In a Section.
short events_of(const pollfd& entry) {
  const FileRef file = descriptors().get(entry.fd);
  return file && !is_path_only(file) ? entry.events & kAlwaysReady : POLLNVAL;
}

// Makes the call on a copy of the entries that leaves out the pool's, which will never be ready.
long wait_for_the_rest(Call call, std::span<pollfd> entries) {
  const Scratch<pollfd> scratch(entries.size());
  pollfd* const copy = scratch.get();
  std::ranges::transform(entries, copy, [](pollfd entry) {
    if (descriptors().claims(entry.fd)) entry.fd = -1;
    return entry;
  });
  call.arguments[0] = to_word(copy);
  const long result = sleep_through_stops(call);
  if (!writable(&entries[0].revents, entries.size_bytes() - offsetof(pollfd, revents)))
    return -EFAULT;
  for (size_t index = 0; index < entries.size(); ++index)
    entries[index].revents = copy[index].revents;
  return result;
}

long poll_files(Call& call) {
  const Descriptors& table = descriptors();
  pollfd* first = call[0];
  const unsigned count = call[1];
  if (table.end() == 0 || !readable(first, count * sizeof(pollfd))) return kPass;
  const std::span entries(first, count);
  const auto in_pool = [&](const pollfd& entry) { return table.claims(entry.fd); };
  if (std::ranges::none_of(entries, in_pool)) return kPass;
  const auto is_ready = [&](const pollfd& entry) {
    if (!in_pool(entry)) return false;
    const Section section;
    return events_of(entry) != 0;
  };
  if (std::ranges::none_of(entries, is_ready)) return wait_for_the_rest(call, entries);
  if (const long result = call.to_kernel(); result < 0) return result;
  call.reported = false;
  const Section section;
  for (pollfd& entry : entries) {
    if (in_pool(entry)) entry.revents = events_of(entry);
  }
  return std::ranges::count_if(entries, [](const pollfd& entry) { return entry.revents != 0; });
}

// select() reports a stand-in rightly, but must find a spare closed, and an O_PATH descriptor ready
// even among those that are watched for exceptions.
long select_files(Call& call) {
  pass_without_spares(call);
  const int end = std::min({call.integer(0), descriptors().end(), FD_SETSIZE});
  fd_set* const exceptions = call[3];
  if (end <= 0 || !readable(exceptions, (end + CHAR_BIT - 1) / CHAR_BIT)) return kPass;
  fd_set invalid{};
  long count = 0;
  for (int descriptor = 0; descriptor < end; ++descriptor) {
    if (!FD_ISSET(descriptor, exceptions)) continue;
    if (on_open_descriptor(descriptor, [](FileRef& /*file*/) { return 0; }) != -EBADF) continue;
    FD_SET(descriptor, &invalid);
    ++count;
  }
  if (count == 0) return kPass;
  timespec no_time{};  // or a timeval
  Call at_once = call;
  at_once.arguments[4] = to_word(&no_time);
  const long result = at_once.to_kernel();
  if (result < 0) return result;
  for (int descriptor = 0; descriptor < end; ++descriptor) {
    if (FD_ISSET(descriptor, &invalid)) FD_SET(descriptor, exceptions);
  }
  return result + count;
}

bool is_open_for_io(int descriptor) {
  const long flags = perform(SYS_fcntl, descriptor, F_GETFL);
  return flags >= 0 && (flags & O_PATH) == 0;
}

long watch(Call& call) {
  const bool is_file = descriptors().claims(call[2]);
  if (!is_file && !descriptors().claims(call[0])) return kPass;
  if (call.integer(1) != EPOLL_CTL_DEL && !readable<epoll_event>(call[3])) return -EFAULT;
  if (!is_open_for_io(call[0]) || !is_open_for_io(call[2])) return -EBADF;
  return is_file ? -EPERM : kPass;
}

// The kernel finds that a stand-in is no epoll instance, as it would of a file.
long wait_for_events(Call& call) {
  return on_descriptor(
      call[0], [&](FileRef& file) { return is_path_only(file) ? as_if_closed(call, 0) : kPass; });
}

template <Handler kWait>
long or_on_host(Call& call) {
  const long result = kWait(call);
  return result == kPass ? pass_through_stops(call) : result;
}

ROUTES kPollRoutes = std::to_array<Route>({
    {SYS_poll, or_on_host<poll_files>},
    {SYS_ppoll, or_on_host<poll_files>},
    {SYS_select, or_on_host<select_files>},
    {SYS_pselect6, or_on_host<select_files>},
    {SYS_epoll_ctl, watch},
    {SYS_epoll_wait, wait_for_events},
    {SYS_epoll_pwait, wait_for_events},
    {SYS_epoll_pwait2, wait_for_events},
});

}  // namespace

}  // namespace arckfs_internal::preload
