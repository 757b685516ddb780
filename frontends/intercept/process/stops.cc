#include "frontends/intercept/process/stops.h"

#include "corestate/base/units.h"
#include "frontends/intercept/process/faults.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// The signal is pending. The lock keeps another thread from changing or inheriting the action.
void take_default_stop(int signal) {
  const Guard guard(this_process().lock);
  const SignalMask bit = bit_of(signal);
  const Action stop{};
  Action caught{};
  kernel(SYS_rt_sigaction, signal, &stop, &caught, sizeof(bit));
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &bit, nullptr, sizeof(bit));
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, &bit, nullptr, sizeof(bit));
  kernel(SYS_rt_sigaction, signal, &caught, nullptr, sizeof(bit));
}

}  // namespace

void defer_stops() {
  Process& process = this_process();
  if (process.shares_memory || process.defers_stops.exchange(true)) return;
  for (const int signal : kStopSignals) {
    Action now{};
    if (change_action(signal, nullptr, &now) == 0 && now.handler.function == nullptr) {
      change_action(signal, &now, nullptr);
    }
  }
}

bool is_stop_cancelled() {
  SignalMask pending = 0;
  kernel(SYS_rt_sigpending, &pending, sizeof(pending));
  return (pending & bit_of(SIGCONT)) != 0;
}

void stop_process(const siginfo_t& info) {
  this_thread.stopped_ns = 0;
  ++this_thread.stops;
  if (is_stop_cancelled()) return;
  raise_again(info.si_signo, info);  // While it is pending, a SIGCONT still cancels it.
  // Not a Section: this may have interrupted libc as it changes the state of cancellation.
  const int error = errno;
  this_thread.set_inside(true);
  const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
  // A vfork child stops by itself, and its parent's other threads go on.
  if (pool.fs() != nullptr && !this_process().shares_memory) {
    libfs::between_changes(pool.fs(), take_default_stop, info.si_signo);
  } else {
    take_default_stop(info.si_signo);
  }
  this_thread.stopped_ns = now_ns(CLOCK_MONOTONIC) - start_ns;
  this_thread.set_inside(false);
  errno = error;
}

}  // namespace arckfs_internal::preload
