// Locks that writers take and readers only watch.
#pragma once

#include <sched.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "controller/hosted/rendezvous.h"

namespace arckfs_internal {

// A ticket lock, so nobody starves. The tickets issued are also its version. Zeros are unlocked.
class VersionLock {
 public:
  void lock() {
    const uint32_t mine = __atomic_fetch_add(&issued_, 1, __ATOMIC_ACQ_REL);
    if (load_once(served_) != mine) [[unlikely]] {
      wait_for(mine);
    }
  }
  void unlock() { store_once(served_, load_once(served_) + 1); }

  // Nothing while it is locked.
  std::optional<uint64_t> version() const {
    const uint32_t issued = load_once(issued_);
    return load_once(served_) == issued ? std::optional<uint64_t>(issued) : std::nullopt;
  }
  uint64_t tickets() const { return load_once(issued_); }

 private:
  [[gnu::noinline]] void wait_for(uint32_t mine) const {
    for (unsigned turns = 0; load_once(served_) != mine; ++turns) {
      if (turns < 200) {
        cpu::relax();
      } else if (turns < 2000) {
        sched_yield();
      } else {
        hosted::sleep_ns(50'000);
      }
    }
  }

  uint32_t issued_ = 0;
  uint32_t served_ = 0;
};

// Returns read() as of a moment when nobody held `lock`. It stores to nothing shared unless writers
// keep getting in the way. read() must be safe on changing data, and may run several times.
template <typename Lock, typename Read>
auto read_consistently(Lock& lock, Read read) {
  for (int tries = 0; tries < 3; ++tries) {
    if (const std::optional<uint64_t> version = lock.version()) [[likely]] {
      auto result = read();
      cpu::order_loads();
      if (lock.tickets() == *version) [[likely]] {
        return result;
      }
    }
    cpu::relax();
  }
  const std::lock_guard guard(lock);
  return read();
}

struct alignas(ARCKFS_LINE_BYTES) Stripe : VersionLock {};

// The locks over some bytes of a file. All files share one table, so a file needs no memory for
// them.
class RangeLock {
 public:
  static constexpr size_t kStripes = 1024;
  static constexpr int kStripeShift = 18;

  // For the bytes [from, to), which are not empty.
  RangeLock(Stripe* table, InodeNumber inode, uint64_t from, uint64_t to)
      : table_(table),
        first_((inode * 0x9e3779b1U / 65536 + (from >> kStripeShift)) % kStripes),
        count_(std::min(((to - 1) >> kStripeShift) - (from >> kStripeShift) + 1, kStripes)) {}

  void lock() const {
    for_each([](Stripe& stripe) { stripe.lock(); });
  }
  void unlock() const {
    for_each([](Stripe& stripe) { stripe.unlock(); });
  }

  // Versions only grow, so their sum is one too.
  std::optional<uint64_t> version() const {
    uint64_t sum = 0;
    bool free = true;
    for_each([&](const Stripe& stripe) {
      const std::optional<uint64_t> version = stripe.version();
      sum += version.value_or(0);
      free &= version.has_value();
    });
    return free ? std::optional(sum) : std::nullopt;
  }
  uint64_t tickets() const {
    uint64_t sum = 0;
    for_each([&](const Stripe& stripe) { sum += stripe.tickets(); });
    return sum;
  }

 private:
  // In the table's order, which is the order of locking.
  template <typename Visit>
  void for_each(Visit visit) const {
    const size_t end = first_ + count_;
    for (size_t i = kStripes; i < end; ++i) visit(table_[i - kStripes]);
    for (size_t i = first_; i < std::min(end, kStripes); ++i) visit(table_[i]);
  }

  Stripe* const table_;
  const size_t first_;
  const size_t count_;
};

}  // namespace arckfs_internal
