#include "frontends/intercept/dispatch/interruption.h"

#include <algorithm>

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {

void let_signals_end_waits() {
  constexpr int64_t kRestartAfterNs = 20'000'000;
  static constexpr libfs::FrontEnd kFrontEnd{held_back_signals, is_filtered, kRestartAfterNs};
  libfs::front_end = &kFrontEnd;
}

// A handler may have passed the failure on as some other error. A call that has done a part of its
// work reports that part.
long after_ended_wait(long number, long result) {
  const bool has_failed = result < 0 && result != kPass;
  if (!has_failed && (result == kPass || std::ranges::count(kCallsThatOnlyLook, number) == 0)) {
    return result;
  }
  if (libfs::thread_waits.mode == libfs::Waits::kEndedForRoom) {
    const Section section;
    libfs::await_room(pool.fs());
  }
  if (libfs::thread_waits.mode == libfs::Waits::kEndedToFail) return -EINTR;
  // Under the loader the handlers have yet to run.
  return enter_interruptibly != arckfs_preload_kernel ? kRestart : kAgain;
}

}  // namespace arckfs_internal::preload
