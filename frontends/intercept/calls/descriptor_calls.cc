// Calls that copy and close descriptors, and those that make one on the host.
#include <linux/close_range.h>

#include <algorithm>
#include <climits>

#include "frontends/intercept/calls/confinement.h"
#include "frontends/intercept/calls/held_pipes.h"
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {
namespace {

// Closing any descriptor for a file drops the process's record locks on it.
int close_file(FileRef file) {
  const Process& process = this_process();
  if (process.shares_memory) return file.reset();
  // A forked child inherits this mark, but no locks.
  if (file.shared()->took_locks) file.shared()->took_locks = false;
  if (process.used_record_locks.load(std::memory_order_relaxed) && !is_path_only(file)) {
    arckfs_drop_locks(file.get());
  }
  return file.reset();
}

[[gnu::flatten]] long close_one(Call& call) {
  Descriptors& table = descriptors();
  if (!table.claims(call[0])) {
    table.note_closed(call[0]);
    return kPass;
  }
  const Section section;
  FileRef file = table.remove(call[0]);
  return file ? close_file(std::move(file)) : -EBADF;
}

long close_many(Call& call) {
  Descriptors& table = descriptors();
  const unsigned first = call[0];
  const unsigned last = call[1];
  const unsigned flags = call[2];
  if (table.end() == 0 || first > last || first > INT_MAX ||
      (flags & ~(CLOSE_RANGE_CLOEXEC | CLOSE_RANGE_UNSHARE)) != 0) {
    return kPass;
  }
  const Section section;
  const int end = static_cast<int>(std::min<unsigned>(table.end() - 1, last)) + 1;
  if ((flags & CLOSE_RANGE_UNSHARE) != 0 && shares_pool_descriptors(static_cast<int>(first), end))
    return -EINVAL;
  for (int descriptor = static_cast<int>(first); descriptor < end; ++descriptor) {
    if (!table.claims(descriptor)) continue;
    if ((flags & CLOSE_RANGE_CLOEXEC) != 0) {
      table.set_close_on_exec(descriptor, true);
    } else if (FileRef file = table.remove(descriptor)) {
      close_file(std::move(file));
    }
  }
  table.release_spares();
  table.note_closed(static_cast<int>(first));
  // A copy thread would keep the old table, and all that is in it.
  return (flags & CLOSE_RANGE_UNSHARE) != 0 ? to_kernel_alone(call) : kPass;
}

long duplicate(Call& call) {
  const long result = on_descriptor(
      call[0], [&](FileRef& /*file*/) { return descriptors().duplicate(call[0], 0, false); });
  return result == kPass ? pass_without_spares(call) : result;
}

long duplicate_onto(int from, int to, int flags) {
  Descriptors& table = descriptors();
  if (!table.claims(from) && !table.claims(to)) return kPass;
  const Section section;
  FileRef displaced;
  const int result = table.duplicate_onto(from, to, flags, displaced);
  if (displaced) close_file(std::move(displaced));
  return result;
}

long duplicate2(Call& call) {
  if (call.integer(0) != call.integer(1)) return duplicate_onto(call[0], call[1], 0);
  return on_descriptor(call[0], [&](FileRef& /*file*/) { return call.integer(0); });
}

long duplicate3(Call& call) { return duplicate_onto(call[0], call[1], call[2]); }

long copy_from_process(Call& call) {
  may_hold_pipes = true;
  return pass_without_spares(call);
}

ROUTES kDescriptorRoutes = std::to_array<Route>({
    {SYS_close, close_one},
    {SYS_close_range, close_many},
    {SYS_dup, duplicate},
    {SYS_dup2, duplicate2},
    {SYS_dup3, duplicate3},
    {SYS_pidfd_getfd, copy_from_process},
});
// These make a descriptor of the host.
ROUTES kHostDescriptorRoutes =
    routes_to(pass_without_spares, SYS_epoll_create, SYS_epoll_create1, SYS_eventfd, SYS_eventfd2,
              SYS_fanotify_init, SYS_fsmount, SYS_fsopen, SYS_inotify_init, SYS_inotify_init1,
              SYS_landlock_create_ruleset, SYS_memfd_create, SYS_memfd_secret, SYS_mq_open,
              SYS_perf_event_open, SYS_pidfd_open, SYS_pipe, SYS_pipe2, SYS_signalfd, SYS_signalfd4,
              SYS_socket, SYS_socketpair, SYS_timerfd_create, SYS_userfaultfd);

}  // namespace

}  // namespace arckfs_internal::preload
