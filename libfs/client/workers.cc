#include "libfs/client/workers.h"

#include "corestate/base/futex.h"

namespace arckfs_internal::libfs {

bool Workers::add(uint32_t number) {
  const Guard lock(adding_);
  if (all_[number].load() != nullptr) return true;
  if (!channel_.prepare(number)) return false;
  arckfs_control& control = *channel_.facts().control;
  store_fenced(control.workers_used, number + 1);
  all_[number] = new Worker(number, control, pool_, depot_);
  return true;
}

Worker& Workers::find() {
  Worker* const idle = find_idle();
  Worker& worker = idle != nullptr ? *idle : wait_for_one();
  worker_hint = worker.number;
  return worker;
}

Worker* Workers::find_idle() {
  for (uint32_t number = 0; number < all_.size(); ++number) {
    if (all_[number].load() == nullptr && !add(number)) break;
    Worker& worker = *all_[number].load();
    if (worker.epoch_.load() == 0 && worker.try_borrow(epoch_.load())) return &worker;
  }
  return nullptr;
}

// A worker is either passed to the oldest waiter, or left idle for that one to find. It is left
// only within kPassingNs of a passing or of the first waiter's arrival, so the oldest looks when it
// becomes that and once more later, and nobody else looks at all.
Worker& Workers::wait_for_one() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  constexpr int64_t kSecondLookNs = 10 * kPassingNs;
  constexpr int64_t kLaterLookNs = kNanosecondsPerSecond;  // for a thread preempted as it left one
  constexpr int64_t kNeverNs = 3600 * kNanosecondsPerSecond;
  Waiter me;
  std::unique_lock lock(waiting_);
  const auto place = waiters_.insert(waiters_.end(), &me);
  is_wanted_ = true;
  for (int64_t look_ns = kSecondLookNs; me.given == nullptr;) {
    int64_t sleep_ns = kNeverNs;
    if (place == waiters_.begin()) {
      if (Worker* const idle = find_idle()) {
        remove_oldest();
        return *idle;
      }
      sleep_ns = std::exchange(look_ns, std::min(look_ns * 4, kLaterLookNs));
    }
    const uint32_t calls = me.calls;
    lock.unlock();
    wait_on(me.calls, calls, sleep_ns);
    lock.lock();
  }
  me.given->epoch_ = epoch_.load();
  return *me.given;
}

void Workers::remove_oldest() {
  waiters_.pop_front();
  is_wanted_ = !waiters_.empty();
  if (!waiters_.empty()) rouse(*waiters_.front());
}

void Workers::rouse(Waiter& waiter) {
  store_once(waiter.calls, waiter.calls + 1);
  wake(waiter.calls);
}

// To pass every worker on would cost a context switch for each call; to pass none would let the
// threads that are running keep them for ever.
void Workers::pass_on(Worker& worker) {
  const int64_t now = now_ns(CLOCK_MONOTONIC);
  if (now - passed_on_ns_.load(std::memory_order_relaxed) < kPassingNs) return worker.release();
  passed_on_ns_.store(now, std::memory_order_relaxed);
  const Guard lock(waiting_);
  if (waiters_.empty()) return worker.release();
  waiters_.front()->given = &worker;
  rouse(*waiters_.front());
  remove_oldest();
}

void Workers::discard(Worker& worker, void* object, size_t bytes, void (*destroy)(void*)) {
  constexpr size_t kBytesBetweenSweeps = 48 << 10;  // one call pays for each sweep
  // The store that unlinked the object must be visible before the epoch is read.
  bytes += worker.garbage_bytes_;
  single_threaded() ? store_once(worker.garbage_bytes_, bytes)
                    : store_fenced(worker.garbage_bytes_, bytes);
  std::deque<Worker::Garbage>& garbage = worker.garbage_;
  garbage.push_back({epoch_.load(), object, destroy});
  if (bytes < kBytesBetweenSweeps) return;
  worker.garbage_bytes_ = 0;

  uint64_t oldest = ++epoch_;
  for (const std::atomic<Worker*>& slot : all_) {
    const Worker* other = slot.load();
    if (other == nullptr) break;
    if (const uint64_t epoch = other->epoch_.load()) oldest = std::min(oldest, epoch);
  }
  for (; !garbage.empty() && garbage.front().epoch < oldest; garbage.pop_front()) {
    garbage.front().destroy(garbage.front().object);
  }
}

uint64_t Workers::unused_pages(Serial grant) const {
  uint64_t pages = depot_.grant == grant ? depot_.count.load() : 0;
  for (const std::atomic<Worker*>& slot : all_) {
    const Worker* worker = slot.load();
    if (worker != nullptr && worker->pages.grant() == grant) pages += worker->pages.count();
  }
  return pages;
}

}  // namespace arckfs_internal::libfs
