// A mutex that is held across requests, so that a wait for it may be as long as theirs.
#pragma once

#include "corestate/base/futex.h"
#include "corestate/base/mutex.h"
#include "libfs/base/outcome.h"
#include "libfs/base/wait.h"

namespace arckfs_internal::libfs {

class ABSL_LOCKABLE RequestMutex {
 public:
  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    return __sync_bool_compare_and_swap(&state_, kFree, kHeld);
  }
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const Uninterruptible scope;
    std::ignore = lock_unless_interrupted();
  }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (exchange(kFree) == kAwaited) syscall(SYS_futex, &state_, FUTEX_WAKE, 1);
  }

  // Gives `held` the mutex; or fails with EINTR, as a request would.
  Outcome lock_into(std::unique_lock<RequestMutex>& held) {
    TRY(lock_unless_interrupted());
    held = {*this, std::adopt_lock};
    return kDone;
  }

 private:
  enum : uint32_t { kFree, kHeld, kAwaited };

  uint32_t exchange(uint32_t state) {
    return __atomic_exchange_n(&state_, state, __ATOMIC_ACQ_REL);
  }

  // A thread that has been woken marks the mutex before it gives up, so the next is woken too.
  Outcome lock_unless_interrupted() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (try_lock()) return kDone;
    for (Wait wait; exchange(kAwaited) != kFree; wait.sleep({&state_, kAwaited})) {
      if (wait.is_due()) return Outcome(wait.end());
    }
    return kDone;
  }

  uint32_t state_ = kFree;
};

}  // namespace arckfs_internal::libfs
