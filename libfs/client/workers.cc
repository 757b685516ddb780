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
  for (;; sleep_ns(50'000)) {
    for (uint32_t number = 0; number < all_.size(); ++number) {
      if (all_[number].load() == nullptr && !add(number)) break;
      Worker& worker = *all_[number].load();
      if (worker.epoch_.load() == 0 && worker.try_borrow(epoch_.load())) {
        worker_hint = number;
        return worker;
      }
    }
  }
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
