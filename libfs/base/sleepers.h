// How threads wait for a lock: they spin briefly, and then sleep.
//
// A free lock goes to whichever running thread asks first. To give it in order of arrival would
// cost a context switch for each hold, once threads outnumber processors. Sleepers are woken one at
// a time, in order. One that wakes and still cannot get the lock becomes an *heir*, and while there
// is an heir nobody else may take it. So nobody starves.
//
// Threads that do little but take one lock get most done one at a time, and that leaves processors
// for other programs. So while running threads saturate a lock that has sleepers, newcomers sleep,
// and the one sleeper that was woken *rests* briefly before it becomes an heir.
//
// Any waiter may be stopped or die, so whoever relies on another sleeps with a timeout.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "corestate/medium/cpu.h"

namespace arckfs_internal::libfs {

// Makes a system call with six arguments. Returns a negative errno on failure.
using SystemCall = long (*)(long number, const long* arguments);
// The one that goes through libc. It leaves errno as it was.
long call_through_libc(long number, const long* arguments);

// A lock, as its waiters see it.
struct LockState {
  const uint32_t& count;  // of the times that it has been taken or released, so odd while held
  SystemCall system_call;
  bool is_shared;  // with other processes
};

// Those who wait for one lock. Zero is none.
class Sleepers {
 public:
  bool any() const { return load_once(word_) != 0; }
  // If so, a newcomer must wait even for a lock that is free.
  bool have_heir() const { return load_once(word_) >= kHeir; }

  // Returns once try_take() has succeeded. Calls when_stuck() now and then while one hold lasts.
  void wait(
      LockState lock, absl::FunctionRef<bool()> try_take,
      absl::FunctionRef<void()> when_stuck = [] {});
  // The same for a lock that is held across requests; or else -EINTR, as a request would give.
  int wait_unless_interrupted(LockState lock, absl::FunctionRef<bool()> try_take);
  // Follows a release, if any(). That needs no fence between the two.
  [[gnu::cold]] void wake(LockState lock);

 private:
  class Waiter;

  static constexpr uint32_t kAsleep = 1;   // the next release must wake somebody
  static constexpr uint32_t kResting = 2;  // but not yet: one waiter is about to claim its turn
  static constexpr uint32_t kHeir = 4;     // the other bits count heirs

  uint32_t word_ = 0;
};

// A lock among the threads of one process. To take it is one atomic step, and to release it is a
// plain store. Zeros are unlocked.
template <SystemCall kSystemCall>
class SleepingLock {
 public:
  void take() {
    cpu::prefetch_to_store(this);  // or the load would fetch the line only to share it
    if (sleepers_.have_heir() || !try_take()) [[unlikely]] {
      wait();
    }
  }
  // Zero, or -EINTR without the lock.
  int take_unless_interrupted() {
    cpu::prefetch_to_store(this);
    if (!sleepers_.have_heir() && try_take()) [[likely]] {
      return 0;
    }
    return sleepers_.wait_unless_interrupted({count_, kSystemCall, false},
                                             [this] { return try_take(); });
  }
  // For a process's only thread.
  void take_alone() {
    if (is_held()) [[unlikely]] {
      return wait();
    }
    store_once(count_, count_ + 1);
  }
  void release() {
    store_once(count_, load_once(count_) + 1);
    if (sleepers_.any()) [[unlikely]] {
      wake();
    }
  }

  // For the child of a fork, in which the threads that were waiting do not exist.
  void forget_sleepers() {
    if (sleepers_.any()) sleepers_ = {};
  }

  bool is_held() const { return load_once(count_) % 2 != 0; }
  bool has_sleepers() const { return sleepers_.any(); }

 protected:
  uint32_t count_ = 0;

 private:
  bool try_take() { return (__atomic_fetch_or(&count_, 1U, __ATOMIC_ACQ_REL) & 1U) == 0; }
  [[gnu::noinline]] void wait() {
    sleepers_.wait({count_, kSystemCall, false}, [this] { return try_take(); });
  }
  [[gnu::noinline, gnu::cold]] void wake() { sleepers_.wake({count_, kSystemCall, false}); }

  Sleepers sleepers_;
};

}  // namespace arckfs_internal::libfs
