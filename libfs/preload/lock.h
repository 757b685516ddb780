// The preload's mutex. Unlike libc's it needs no thread identity, so a fork child may release it.
// It is held only inside a Section, so a signal handler never waits for its own thread.
#pragma once

#include <linux/futex.h>
#include <sys/single_threaded.h>

#include <atomic>

#include "libfs/preload/system.h"

namespace arckfs_internal::preload {

// Cannot turn false during a Section, since nothing in one starts a thread.
inline bool single_threaded() { return __libc_single_threaded != 0; }

class Lock {
 public:
  void lock() {
    if (single_threaded()) return;
    for (int spins = 0; spins < kSpins; ++spins) {
      int expected = kFree;
      if (state_.compare_exchange_weak(expected, kHeld, std::memory_order_acquire)) return;
      __builtin_ia32_pause();
    }
    while (state_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
      kernel(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited, nullptr);
    }
  }

  void unlock() {
    if (state_.load(std::memory_order_relaxed) == kFree) return;
    if (state_.exchange(kFree, std::memory_order_release) == kAwaited) {
      kernel(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

 private:
  static constexpr int kFree = 0;
  static constexpr int kHeld = 1;
  static constexpr int kAwaited = 2;
  static constexpr int kSpins = 100;

  std::atomic<int> state_{kFree};
};

}  // namespace arckfs_internal::preload
