// Waiting on descriptors. A file is always ready, and so is a stand-in, which ends the wait at
// once; only what is reported about it needs correcting.
#include <poll.h>

#include <algorithm>

#include "libfs/preload/call.h"

namespace arckfs_internal::preload {
namespace {

constexpr short kAlwaysReady = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;

long poll_files(Call& call) {
  const Descriptors& table = descriptors();
  pollfd* first = call[0];
  if (table.end() == 0 || !plausible(first)) return kPass;
  const std::span entries(first, static_cast<unsigned>(call[1]));
  const auto in_pool = [&](const pollfd& entry) { return table.claims(entry.fd); };
  if (std::ranges::none_of(entries, in_pool)) return kPass;
  if (const long result = call.to_kernel(); result < 0) return result;
  call.reported = false;
  const Section section;
  for (pollfd& entry : entries) {
    if (!in_pool(entry)) continue;
    const FileRef file = table.get(entry.fd);
    entry.revents = file && !is_path_only(file) ? entry.events & kAlwaysReady : POLLNVAL;
  }
  return std::ranges::count_if(entries, [](const pollfd& entry) { return entry.revents != 0; });
}

long watch(Call& call) {
  return on_open_descriptor(call[2], [](FileRef& /*file*/) { return -EPERM; });
}

constexpr auto kPollRoutes = std::to_array<Route>({
    {SYS_poll, poll_files},
    {SYS_ppoll, poll_files},
    // select() reports a stand-in rightly, but must find a spare closed.
    {SYS_select, pass_without_spares},
    {SYS_pselect6, pass_without_spares},
    {SYS_epoll_ctl, watch},
});

}  // namespace

Routes poll_routes() { return kPollRoutes; }

}  // namespace arckfs_internal::preload
