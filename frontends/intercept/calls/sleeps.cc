#include "frontends/intercept/calls/sleeps.h"

#include <algorithm>

#include "corestate/base/units.h"

namespace arckfs_internal::preload {
namespace {

constexpr int64_t kNanosecondsPerMillisecond = 1'000'000;

// As libc's does, by the vDSO; but never by a system call that would be dispatched.
int64_t time_of_sleep() {
  const Section section;
  return now_ns(CLOCK_MONOTONIC);
}

// The argument with the length of a relative sleep, which the one for what is left of it follows.
std::optional<size_t> length_argument(const Call& call) {
  if (call.number == SYS_nanosleep) return 0;
  if (call.number == SYS_clock_nanosleep && (call.integer(1) & TIMER_ABSTIME) == 0) return 2;
  return std::nullopt;
}

ROUTES kSleepRoutes =
    routes_to(pass_through_stops, SYS_nanosleep, SYS_clock_nanosleep, SYS_pause, SYS_rt_sigsuspend);

}  // namespace

// The kernel itself shortens the timeouts of select(), pselect6() and ppoll().
long sleep_through_stops(Call call) {
  const std::optional<size_t> length = length_argument(call);
  timespec left{};
  if (length && call.arguments[*length + 1] == 0) call.arguments[*length + 1] = to_word(&left);
  const bool counts_time = call.number == SYS_poll && call.integer(2) > 0;
  const int64_t end_ns =
      counts_time ? time_of_sleep() + call.integer(2) * kNanosecondsPerMillisecond : 0;
  const unsigned handlers_run = this_thread.handlers_run;
  for (bool is_first = true;; is_first = false) {
    const unsigned stops = this_thread.stops;
    const long result = wait_in_kernel(call);
    if (result == kRestart && !is_first) return -EINTR;
    if (result != -EINTR || this_thread.stops == stops) return result;
    // The time that the process has been stopped for counts, as it does in the kernel.
    if (length) {
      timespec& rest = *static_cast<timespec*>(call[*length + 1]);
      const int64_t rest_ns = rest.tv_nsec - this_thread.stopped_ns;
      const int64_t borrowed = (kNanosecondsPerSecond - 1 - rest_ns) / kNanosecondsPerSecond;
      rest = {rest.tv_sec - borrowed, rest_ns + borrowed * kNanosecondsPerSecond};
      if (rest.tv_sec < 0) rest = {};
      call.arguments[*length] = to_word(&rest);
    } else if (counts_time) {
      call.arguments[2] =
          divide_up(std::max<int64_t>(end_ns - time_of_sleep(), 0), kNanosecondsPerMillisecond);
    }
    if (this_thread.handlers_run != handlers_run) return result;
  }
}

// Another thread could attach the pool meanwhile.
long pass_through_stops(Call& call) {
  if (libfs::single_threaded() && !this_process().defers_stops) return kPass;
  call.reported = true;
  return sleep_through_stops(call);
}

}  // namespace arckfs_internal::preload
