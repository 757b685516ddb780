#include "libfs/client/admission.h"

#include <algorithm>

#include "corestate/base/futex.h"

namespace arckfs_internal::libfs {

void Admission::Queue::wake(bool all) {
  if (count == 0) return;
  ++std::atomic_ref(turns);
  syscall(SYS_futex, &turns, FUTEX_WAKE, all ? INT_MAX : 1);
}

bool Admission::is_inside(uint64_t subject) const {
  return std::ranges::any_of(subjects_, [&](uint64_t other) { return other == subject; });
}

bool Admission::has_room(uint64_t subject, uint32_t inside) const {
  return inside < few_ || (inside < most_ && !is_inside(subject));
}

bool Admission::enter(uint32_t worker, uint64_t subject) {
  for (uint32_t inside = inside_; has_room(subject, inside);) {
    if (!inside_.compare_exchange_weak(inside, inside + 1)) continue;
    subjects_[worker].store(subject, std::memory_order_relaxed);
    return true;
  }
  return false;
}

void Admission::leave(uint32_t worker, bool serves_all) {
  const uint64_t subject = subjects_[worker].load(std::memory_order_relaxed);
  subjects_[worker].store(0, std::memory_order_relaxed);
  const bool was_full = inside_-- == most_;
  if (outside_ == 0) return;
  Queue& own = queue_of(subject);
  own.wake(serves_all || own.subject != subject);
  if (!was_full) return;
  for (Queue& queue : queues_) queue.wake(false);
}

int Admission::await_room(uint64_t subject, Wait& wait) {
  // For each thread outside. One that has no request on its subject inside learns in no other way
  // that a lock has become free.
  constexpr int64_t kBehindAnotherNs = 50'000'000;
  constexpr int64_t kAloneNs = 4'000'000;
  Queue& queue = queue_of(subject);
  const int64_t outside = ++outside_;
  if (queue.count++ == 0) queue.subject = subject;
  if (queue.subject != subject) queue.subject = 0;
  const uint32_t turns = std::atomic_ref(queue.turns);
  if (!has_room(subject, inside_)) {
    const int64_t each_ns = is_inside(subject) ? kBehindAnotherNs : kAloneNs;
    wait.sleep({&queue.turns, turns}, now_ns(CLOCK_MONOTONIC) + (outside + 10) * each_ns);
  }
  --queue.count;
  --outside_;
  if (wait.due_ns() == Wait::kNever) return 0;
  queue.wake(false);  // in case this thread was woken
  for (uint32_t never = 0; !wait.is_due();) wait.sleep({&never, 0});
  return wait.end();
}

}  // namespace arckfs_internal::libfs
