// Locks that writers take and readers only watch.
#pragma once

#include <algorithm>
#include <optional>

#include "corestate/base/mutex.h"
#include "libfs/base/lanes.h"
#include "libfs/base/sleepers.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {

// Who has taken a trust group's lock. Outside a group `id` is zero.
struct LockOwner {
  uint32_t id = 0;
  Channel* channel = nullptr;
};

// A lock whose count of acquisitions is its version. Zeros are unlocked.
class ABSL_LOCKABLE alignas(uint64_t) VersionLock : SleepingLock<call_through_libc> {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    single_threaded() ? take_alone() : take();
  }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { release(); }
  // For one that is held across requests. Gives `held` the lock; or is -EINTR, as a request would
  // be.
  int lock_into(std::unique_lock<VersionLock>& held) {
    if (single_threaded() && !is_held()) [[likely]] {
      take_alone();
    } else if (const int error = take_unless_interrupted()) {
      return error;
    }
    held = {*this, std::adopt_lock};
    return 0;
  }
  using SleepingLock::has_sleepers;

  // Nothing while it is locked.
  std::optional<uint64_t> version() const {
    const uint32_t count = load_once(count_);
    return count % 2 == 0 ? std::optional<uint64_t>(count) : std::nullopt;
  }
  // The version that it has, or will have once it is unlocked.
  uint64_t acquisitions() const { return (load_once(count_) + 1) & ~1U; }

 protected:
  using SleepingLock::count_;
};

// A lock in a table. One in a trust group's table names its owner, so that the controller can free
// it when that dies. The name is where another lock has its sleepers, so those come after it.
// Readers need not tell the two apart.
class alignas(ARCKFS_LINE_BYTES) PaddedLock : public VersionLock {
 public:
  using VersionLock::lock;
  using VersionLock::unlock;

  void lock(LockOwner owner) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (owner.id == 0) [[likely]] {
      return lock();
    }
    if (members_.have_heir() || !try_seize(owner.id)) wait_to_seize(owner);
  }
  // An evicted owner may have lost it.
  void unlock(LockOwner owner) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (owner.id == 0) [[likely]] {
      return unlock();
    }
    const uint64_t now = load_once(word());
    if (arckfs_lock_holder(now) == owner.id) change(now, arckfs_lock_word(now, 0));
    if (members_.any()) members_.wake({count_, call_through_libc, true});
  }
  bool has_sleepers(bool in_group) const {
    return in_group ? members_.any() : VersionLock::has_sleepers();
  }

 private:
  using Word [[gnu::may_alias]] = uint64_t;

  Word& word() { return *reinterpret_cast<Word*>(this); }
  bool change(uint64_t from, uint64_t to) {
    return __atomic_compare_exchange_n(&word(), &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_RELAXED);
  }
  bool try_seize(uint32_t id) {
    const uint64_t now = load_once(word());
    return arckfs_lock_holder(now) == 0 && change(now, arckfs_lock_word(now, id));
  }
  // The owner may have died, and the controller too. The controller wakes nobody as it frees a
  // lock.
  [[gnu::noinline]] void wait_to_seize(LockOwner owner) {
    members_.wait(
        {count_, call_through_libc, true}, [&] { return try_seize(owner.id); },
        [&] { owner.channel->rouse(); });
  }

  Sleepers members_;
};

static_assert(sizeof(PaddedLock) == sizeof(arckfs_group::locks[0]));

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

// Guards a file's size, holes and attributes: its node's lock, and in a trust group one more.
class FileLock {
 public:
  FileLock(VersionLock& own, PaddedLock* shared, LockOwner owner)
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
  PaddedLock* const shared_;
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
