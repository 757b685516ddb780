// Locks that writers take and readers only watch.
#pragma once

#include <sched.h>

#include <algorithm>
#include <optional>

#include "corestate/base/futex.h"
#include "corestate/base/mutex.h"
#include "libfs/base/lanes.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {

// Who has taken a trust group's lock. Outside a group `id` is zero.
struct LockOwner {
  uint32_t id = 0;
  Channel* channel = nullptr;
};

// A lock that is given in order of arrival, so nobody starves. The count of arrivals is its
// version. Zeros are unlocked.
//
// One in a trust group's memory has no queue, and names its owner, so that the controller can free
// it when that dies. Readers need not tell the two apart.
class ABSL_LOCKABLE alignas(uint64_t) VersionLock {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const uint32_t mine =
        single_threaded() ? issued_++ : __atomic_fetch_add(&issued_, 1, __ATOMIC_ACQ_REL);
    if (load_once(served_) != mine) [[unlikely]] {
      wait_for(mine);
    }
  }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    store_once(served_, load_once(served_) + 1);
  }

  void lock(LockOwner owner) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (owner.id == 0) [[likely]] {
      return lock();
    }
    if (!try_seize(owner.id)) wait_to_seize(owner);
  }
  // An evicted owner may have lost it.
  void unlock(LockOwner owner) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (owner.id == 0) [[likely]] {
      return unlock();
    }
    const uint64_t now = load_once(word());
    if (arckfs_lock_holder(now) == owner.id) change(now, arckfs_lock_word(now, 0));
  }

  // Nothing while it is locked.
  std::optional<uint64_t> version() const {
    const uint32_t issued = load_once(issued_);
    return load_once(served_) == issued ? std::optional<uint64_t>(issued) : std::nullopt;
  }
  uint64_t acquisitions() const { return load_once(issued_); }

 private:
  using Word [[gnu::may_alias]] = uint64_t;
  static constexpr unsigned kTurnsBeforeRousing = 4096;

  static void pause(unsigned turns) {
    if (turns < 200) {
      cpu::relax();
    } else if (turns < 2000) {
      sched_yield();
    } else {
      sleep_ns(50'000);
    }
  }

  [[gnu::noinline]] void wait_for(uint32_t mine) const {
    for (unsigned turns = 0; load_once(served_) != mine; ++turns) pause(turns);
  }

  Word& word() { return *reinterpret_cast<Word*>(this); }
  bool change(uint64_t from, uint64_t to) {
    return __atomic_compare_exchange_n(&word(), &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_RELAXED);
  }
  bool try_seize(uint32_t id) {
    const uint64_t now = load_once(word());
    return arckfs_lock_holder(now) == 0 && change(now, arckfs_lock_word(now + 1, id));
  }
  // The owner may have died, and the controller too.
  [[gnu::noinline]] void wait_to_seize(LockOwner owner) {
    for (unsigned turns = 1; !try_seize(owner.id); ++turns) {
      pause(turns);
      if (turns % kTurnsBeforeRousing == 0) owner.channel->rouse();
    }
  }

  uint32_t issued_ = 0;
  uint32_t served_ = 0;
};

// Returns read() as of a moment when nobody held `lock`. It stores to nothing shared unless writers
// keep getting in the way. read() must be safe on changing data, and may run several times.
template <typename Lock, typename Read>
[[gnu::always_inline]] inline auto read_consistently(Lock&& lock,
                                                     Read read) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (int tries = 0;; ++tries, cpu::relax()) {
    const bool locks = tries == 3;
    const std::optional<uint64_t> version = lock.version();
    if (locks) [[unlikely]] {
      lock.lock();
    } else if (!version) [[unlikely]] {
      continue;
    }
    auto result = read();
    cpu::order_loads();
    if (locks) [[unlikely]] {
      lock.unlock();
    } else if (lock.acquisitions() != *version) [[unlikely]] {
      continue;
    }
    return result;
  }
}

struct alignas(ARCKFS_LINE_BYTES) PaddedLock : VersionLock {};

// Guards a file's size, holes and attributes: its node's lock, and in a trust group one more.
class FileLock {
 public:
  FileLock(VersionLock& own, VersionLock* shared, LockOwner owner)
      : own_(own), shared_(shared), owner_(owner) {}

  void lock() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    own_.lock();
    if (shared_ != nullptr) shared_->lock(owner_);
  }
  void unlock() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (shared_ != nullptr) shared_->unlock(owner_);
    own_.unlock();
  }

  std::optional<uint64_t> version() const {
    const std::optional<uint64_t> own = own_.version();
    if (!own || shared_ == nullptr) return own;
    const std::optional<uint64_t> shared = shared_->version();
    return shared ? std::optional(*own + *shared) : std::nullopt;
  }
  uint64_t acquisitions() const {
    return own_.acquisitions() + (shared_ != nullptr ? shared_->acquisitions() : 0);
  }

 private:
  VersionLock& own_;
  VersionLock* const shared_;
  const LockOwner owner_;
};

// The locks over some bytes of a file. All files share one table, so a file needs no memory for
// them.
class RangeLock {
 public:
  static constexpr size_t kTableSize = ARCKFS_RANGE_LOCKS;
  static constexpr int kRangeShift = 18;

  static size_t index_of(InodeNumber inode, uint64_t offset) {
    return (inode * 0x9e3779b1U / 65536 + (offset >> kRangeShift)) % kTableSize;
  }

  // For the bytes [from, to), which are not empty.
  RangeLock(PaddedLock* table, InodeNumber inode, uint64_t from, uint64_t to, LockOwner owner = {})
      : table_(table),
        owner_(owner),
        first_(index_of(inode, from)),
        count_(std::min(((to - 1) >> kRangeShift) - (from >> kRangeShift) + 1, kTableSize)) {}

  void lock() const {
    for_each([owner = owner_](PaddedLock& lock) { lock.lock(owner); });
  }
  void unlock() const {
    for_each([owner = owner_](PaddedLock& lock) { lock.unlock(owner); });
  }

  // Versions only grow, so their sum is one too.
  std::optional<uint64_t> version() const {
    uint64_t sum = 0;
    bool free = true;
    for_each([&](const PaddedLock& lock) {
      const std::optional<uint64_t> version = lock.version();
      sum += version.value_or(0);
      free &= version.has_value();
    });
    return free ? std::optional(sum) : std::nullopt;
  }
  uint64_t acquisitions() const {
    uint64_t sum = 0;
    for_each([&](const PaddedLock& lock) { sum += lock.acquisitions(); });
    return sum;
  }

 private:
  // In the table's order, which is the order of locking.
  template <typename Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    if (count_ == 1) [[likely]] {
      return visit(table_[first_]);
    }
    for_several(table_, first_, first_ + count_, visit);
  }
  // Static, so that the lock's own members can stay in registers.
  template <typename Visit>
  [[gnu::noinline]] static void for_several(PaddedLock* table, size_t first, size_t end,
                                            Visit visit) {
    for (size_t i = kTableSize; i < end; ++i) visit(table[i - kTableSize]);
    for (size_t i = first; i < std::min(end, kTableSize); ++i) visit(table[i]);
  }

  PaddedLock* const table_;
  const LockOwner owner_;
  const size_t first_;
  const size_t count_;
};

}  // namespace arckfs_internal::libfs
