// The core's surroundings in user space.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "controller/core/core.h"
#include "corestate/base/mutex.h"
#include "corestate/medium/medium.h"

namespace arckfs_internal::controller {

// Whoever has the clients. The functions are those of controller/core/platform/platform.h.
class Host {
 public:
  virtual ~Host() = default;
  virtual arckfs_sharing& sharing() = 0;
  // Null if there is none of that number.
  virtual arckfs_group* group(uint32_t number) = 0;
  virtual bool client_alive(uint32_t client) = 0;
  virtual void notice_deaths() = 0;
  virtual void client_reaped(uint32_t client) = 0;
  virtual bool share_kept(uint32_t share) = 0;
  virtual int take_up(arckfs_pending&) { return 0; }
  virtual void put_down(arckfs_pending&) {}
  virtual void answer(arckfs_pending& pending) = 0;
  // Whether to decide requests as if clients could not reach past their leases.
  virtual bool enforcing() const { return false; }
};

// So many that short jobs seldom wait for long ones.
inline size_t verifier_threads() {
  return std::clamp(2 * std::thread::hardware_concurrency(), 8U, 64U);
}

// Held to call the core.
class ABSL_LOCKABLE CoreLock {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (mutex_.try_lock()) return;
    ++waiters_;
    mutex_.lock();
    --waiters_;
    ++entries_;
  }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  // For a holder that has more to do. One that only unlocked and locked would win every time.
  void let_others_in() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (waiters_ == 0) return;
    const uint32_t entries = entries_;
    mutex_.unlock();
    while (entries_ == entries) sched_yield();
    lock();
  }

 private:
  std::mutex mutex_;
  std::atomic<uint32_t> waiters_ = 0;
  std::atomic<uint32_t> entries_ = 0;  // of those who have waited
};

// A core, and the verifier that carries out its jobs.
class Machinery {
 public:
  virtual ~Machinery() = default;
  virtual arckfs_core* core() const = 0;
  virtual const Medium& medium() const = 0;
  // Returns the result of a job that has been taken. The caller does not hold the lock.
  virtual int carry_out(arckfs_job& job) = 0;
  // Reaps the dead, and frees all that nobody needs. No other thread is using the core.
  virtual void settle_down() = 0;

  CoreLock lock;
};

inline arckfs_medium* as_medium(Medium& medium) {
  return reinterpret_cast<arckfs_medium*>(&medium);
}

}  // namespace arckfs_internal::controller

struct arckfs_platform {
  arckfs_internal::controller::Host* host;  // null if there are no clients
};
