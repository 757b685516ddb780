// The preload's mutex. Unlike libc's it needs no thread identity, so a fork child may release it.
// It is held only inside a Section, so a signal handler never waits for its own thread.
#pragma once

#include <atomic>
#include <ctime>

#include "corestate/base/mutex.h"
#include "corestate/medium/cpu.h"
#include "frontends/intercept/base/system.h"
#include "libfs/internal.h"

namespace arckfs_internal::preload {

// Nearly every hold lasts nanoseconds, so a waiter polls, and unlocking is a plain store.
class ABSL_LOCKABLE Lock {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (libfs::single_threaded()) return;
    while (held_.exchange(true, std::memory_order_acquire)) wait();
  }

  // Stores only if the lock is held: a store could cost a process that has just forked a page
  // fault.
  void unlock() ABSL_UNLOCK_FUNCTION() {
    if (held_.load(std::memory_order_relaxed)) held_.store(false, std::memory_order_release);
  }

 private:
  static constexpr int kSpins = 1000;
  static constexpr timespec kPause{0, 20'000};

  void wait() const {
    for (int spins = 0; spins < kSpins && held_.load(std::memory_order_relaxed); ++spins) {
      cpu::relax();
    }
    while (held_.load(std::memory_order_relaxed)) kernel(SYS_nanosleep, &kPause, nullptr);
  }

  std::atomic<bool> held_{false};
};

}  // namespace arckfs_internal::preload
