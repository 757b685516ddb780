// The preload's mutex. Unlike libc's it needs no thread identity, so a fork child may release it.
// It is held only inside a Section, so a signal handler never waits for its own thread.
#pragma once

#include <sys/single_threaded.h>

#include <atomic>
#include <ctime>

#include "libfs/preload/system.h"

namespace arckfs_internal::preload {

// Cannot turn false during a Section, since nothing in one starts a thread that libc knows of.
inline bool single_threaded() { return __libc_single_threaded != 0; }

// Nearly every hold lasts nanoseconds, so a waiter polls, and unlocking is a plain store.
class Lock {
 public:
  void lock() {
    if (single_threaded()) return;
    while (held_.exchange(true, std::memory_order_acquire)) wait();
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  static constexpr int kSpins = 1000;
  static constexpr timespec kPause{0, 20'000};

  void wait() const {
    for (int spins = 0; spins < kSpins && held_.load(std::memory_order_relaxed); ++spins) {
      __builtin_ia32_pause();
    }
    while (held_.load(std::memory_order_relaxed)) kernel(SYS_nanosleep, &kPause, nullptr);
  }

  std::atomic<bool> held_{false};
};

}  // namespace arckfs_internal::preload
