// A Section is the time that a thread spends in libarckfs or in the preload's shared state.
//
// During one the thread's system calls go straight to the kernel, and its signal handlers and
// cancellation wait. Unless a signal arrives, that costs no system call. Sections do not nest, and
// a wait in one for what the program itself would have to do must end when a signal is held back.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "frontends/intercept/base/lock.h"

namespace arckfs_internal::preload {

struct Process;

// The kernel's set of signals.
using SignalMask = uint64_t;

inline constexpr SignalMask kAllSignals = ~SignalMask{0};

// Sets the calling thread's blocked signals, and returns those that were blocked before.
inline SignalMask exchange_signal_mask(SignalMask mask) {
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &mask, sizeof(mask));
  return mask;
}

enum class Net : uint8_t { kNotYet, kSet, kNone };

struct Thread {
  [[nodiscard]] bool is_inside() const { return !outside.load(std::memory_order_relaxed); }
  void set_inside(bool inside) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    outside.store(!inside, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  Process* borrower = nullptr;      // The vfork child that is running in this thread's place.
  std::atomic<bool> outside{true};  // Of any Section. The net catches calls only while it is.
  Net net = Net::kNotYet;
  std::atomic<SignalMask> deferred{0};     // Pending, and blocked until the Section ends.
  std::atomic<unsigned> interruptions{0};  // Counts handlers run that lack SA_RESTART.
  std::atomic<unsigned> handlers_run{0};   // Counts all of the program's.
  std::atomic<unsigned> stops{0};          // Counts the times that it has stopped the process.
  int64_t stopped_ns = 0;                  // How long the last of those lasted.
};

inline constinit thread_local Thread this_thread;

// Set when libc installs its handler, as it does before the first pthread_cancel().
inline constinit std::atomic<bool> cancellation_used{false};

// Finds errno with no call, which would cost its caller several stores. It lies at the same
// distance from every thread's pointer.
[[gnu::always_inline]] inline int& errno_of_this_thread() {
  static constinit std::atomic<ptrdiff_t> known{0};
  char* const base = static_cast<char*>(__builtin_thread_pointer());
  ptrdiff_t distance = known.load(std::memory_order_relaxed);
  if (distance == 0) [[unlikely]] {
    known.store(distance = reinterpret_cast<char*>(&errno) - base, std::memory_order_relaxed);
  }
  return *reinterpret_cast<int*>(base + distance);
}

class Section {
 public:
  [[gnu::always_inline]] Section() : errno_(errno_of_this_thread()) {
    this_thread.set_inside(true);
    if (!libfs::single_threaded()) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }

  // For a wait in which the thread can be cancelled. libc then sends its signal, which ends the
  // wait and is held back like any other.
  struct Cancellable {};
  explicit Section(Cancellable /*tag*/) : errno_(errno) { this_thread.set_inside(true); }

  [[gnu::always_inline]] ~Section() {
    errno_of_this_thread() = errno_;
    this_thread.set_inside(false);
    if (cancel_state_ != PTHREAD_CANCEL_DISABLE) allow_cancellation();
    if (this_thread.deferred.load(std::memory_order_relaxed) != 0) {
      const SignalMask deferred = this_thread.deferred.exchange(0);
      kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &deferred, nullptr, sizeof(deferred));
    }
  }

  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

 private:
  // glibc 2.36 makes cancellation asynchronous around a site. If enabling it then acts on a
  // request, pthread_join() gets null; if changing the type does, PTHREAD_CANCELED.
  [[gnu::noinline]] static void allow_cancellation() {
    int type = PTHREAD_CANCEL_DEFERRED;
    if (cancellation_used.load()) pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    if (type != PTHREAD_CANCEL_DEFERRED) pthread_setcanceltype(type, nullptr);
  }

  int errno_;
  int cancel_state_ = PTHREAD_CANCEL_DISABLE;
};

}  // namespace arckfs_internal::preload
