// A Section is the time that a thread spends in libarckfs or in the preload's shared state.
//
// During one the thread's system calls go straight to the kernel, and its signal handlers and
// cancellation wait. Unless a signal arrives, that costs no system call. Sections do not nest, and
// nothing in one may wait for what the program itself would have to do.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "libfs/preload/lock.h"

namespace arckfs_internal::preload {

struct Process;

// The kernel's set of signals.
using SignalMask = uint64_t;

struct Thread {
  Process* borrower = nullptr;  // The vfork child that is running in this thread's place.
  std::atomic<bool> inside{false};
  std::atomic<SignalMask> deferred{0};     // Pending, and blocked until the Section ends.
  std::atomic<unsigned> interruptions{0};  // Counts handlers run that lack SA_RESTART.
};

inline constinit thread_local Thread this_thread;

class Section {
 public:
  Section() : errno_(errno) {
    set_inside(true);
    if (!single_threaded()) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }

  ~Section() {
    errno = errno_;
    set_inside(false);
    if (cancel_state_ != PTHREAD_CANCEL_DISABLE) pthread_setcancelstate(cancel_state_, nullptr);
    if (this_thread.deferred.load(std::memory_order_relaxed) != 0) {
      const SignalMask deferred = this_thread.deferred.exchange(0);
      kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &deferred, nullptr, sizeof(deferred));
    }
  }

  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

 private:
  static void set_inside(bool inside) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    this_thread.inside.store(inside, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  int errno_;
  int cancel_state_ = PTHREAD_CANCEL_DISABLE;
};

}  // namespace arckfs_internal::preload
