// What each running call has to itself, and the freeing of memory that other calls may be reading.
#pragma once

#include <deque>
#include <list>

#include "corestate/views/redo.h"
#include "libfs/base/lanes.h"
#include "libfs/channel/channel.h"
#include "libfs/client/page_supply.h"
#include "libfs/client/path_cache.h"

namespace arckfs_internal::libfs {

// A thread borrows one for each call, mostly the same one, so nothing has to be done when a thread
// starts or ends.
class alignas(128) Worker {
 public:
  Worker(uint32_t index, arckfs_control& control, Pool& pool, PageDepot& depot)
      : number(index),
        shared(control.workers[index]),
        pages(pool, depot, Leases(control)),
        change_(pool) {}
  ~Worker() {
    for (const Garbage& old : garbage_) old.destroy(old.object);
  }

  // For a call that is about to sleep, and will not look again at anything that can be discarded.
  void leave_epoch() { epoch_.store(UINT64_MAX, std::memory_order_release); }

  const uint32_t number;
  bool has_chores = false;  // for Call::conclude(), once the call has its result
  arckfs_worker& shared;    // with the controller
  PageSupply pages;
  std::vector<PageNumber> dropped;  // by the present change, which releases them once it is durable
  uint64_t next_generation = 0;
  int32_t uncounted_nodes = 0;

 private:
  friend class Call;
  friend class Workers;
  friend class WriteScope;

  struct Garbage {
    uint64_t epoch;
    void* object;
    void (*destroy)(void*);
  };

  void release() { epoch_.store(0, std::memory_order_release); }
  bool try_borrow(uint64_t now) {
    uint64_t idle = 0;
    if (!single_threaded()) return epoch_.compare_exchange_strong(idle, now);
    if (epoch_.load(std::memory_order_relaxed) != idle) return false;
    epoch_.store(now, std::memory_order_relaxed);
    return true;
  }

  // Zero while idle. Nothing discarded in this epoch or later is freed while the call runs.
  std::atomic<uint64_t> epoch_ = 0;
  Change change_;
  std::deque<Garbage> garbage_;
  size_t garbage_bytes_ = 0;

 public:
  PathCache paths;  // last, since it is large
};

class Workers {
 public:
  Workers(Channel& channel, Pool& pool) : channel_(channel), pool_(pool) {}
  ~Workers() {
    for (std::atomic<Worker*>& worker : all_) delete worker.load();
  }

  // Workers are added in order. False if there is no memory.
  bool add(uint32_t number);
  // Sleeps, if all are busy.
  Worker& borrow() {
    Worker* worker = all_[worker_hint].load(std::memory_order_acquire);
    return worker != nullptr && worker->try_borrow(epoch_.load()) ? *worker : find();
  }
  void give_back(Worker& worker) {
    if (is_wanted_.load(std::memory_order_relaxed)) [[unlikely]] {
      return pass_on(worker);
    }
    worker.release();
  }
  // Deletes an object that nothing leads to any more, once every call now running has ended.
  template <typename T>
  void discard(Worker& worker, T* object, size_t bytes = sizeof(T)) {
    discard(worker, object, bytes, [](void* old) { delete static_cast<T*>(old); });
  }
  uint64_t unused_pages(Serial grant) const;

 private:
  static constexpr int64_t kPassingNs = 100'000;  // at least, between two passings of a worker

  // A thread that has found every worker busy.
  struct Waiter {
    uint32_t calls = 0;  // counts the times that it has been woken
    Worker* given = nullptr;
  };

  [[gnu::noinline]] Worker& find();
  Worker* find_idle();
  Worker& wait_for_one();
  [[gnu::noinline]] void pass_on(Worker& worker);
  void remove_oldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(waiting_);
  void rouse(Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(waiting_);
  void discard(Worker& worker, void* object, size_t bytes, void (*destroy)(void*));

  Channel& channel_;
  Pool& pool_;
  std::atomic<uint64_t> epoch_ = 1;
  std::atomic<bool> is_wanted_ = false;  // there are waiters
  std::array<std::atomic<Worker*>, ARCKFS_MAX_WORKERS> all_{};
  Mutex adding_;
  PageDepot depot_;
  Mutex waiting_;
  std::list<Waiter*> waiters_ ABSL_GUARDED_BY(waiting_);  // the oldest first
  std::atomic<int64_t> passed_on_ns_ = 0;
};

}  // namespace arckfs_internal::libfs
