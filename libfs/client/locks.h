// The locks among a client's threads, and among the members of a trust group. docs/design.md gives
// their order.
#pragma once

#include "corestate/base/mapping.h"
#include "libfs/client/turnstile.h"

namespace arckfs_internal::libfs {

// Ask for a lock only after taking the lease: a change of user is a change of trust group.
class Locks {
 public:
  explicit Locks(Channel& channel) : channel_(channel) {}

  bool valid() const { return memory_.base() != nullptr; }
  // From now on, regular files are locked in the group's memory, as client number `client`.
  void join_group(uint32_t client, arckfs_group* group) {
    client_ = client;
    if (group != nullptr) group_ = reinterpret_cast<PaddedLock*>(group);
  }
  void unmap() { memory_ = {}; }

  // Over the bytes [from, to) of a file, to be taken by the call that has that worker.
  RangeLock of_range(uint32_t worker, const Node& node, uint64_t from, uint64_t to) const {
    PaddedLock* const group = group_.load(std::memory_order_acquire);
    if (group == nullptr) [[likely]] {
      return {table(), node.inode, from, to};
    }
    return {group, node.inode, from, to, owner(worker)};
  }
  // The same lock for one page, to watch but not to take.
  const PaddedLock& of_page(const Node& node, uint64_t offset) const {
    const PaddedLock* const group = group_.load(std::memory_order_acquire);
    return (group != nullptr ? group : table())[RangeLock::index_of(node.inode, offset)];
  }
  FileLock of_file(uint32_t worker, Node& node) const {
    PaddedLock* const group = group_.load(std::memory_order_acquire);
    if (group == nullptr || !S_ISREG(node.type)) [[likely]] {
      return {node.lock, nullptr, {}};
    }
    return {node.lock, &file_lock_in(group, node.inode), owner(worker)};
  }
  // The bits of the name's hash that a commit word has are enough.
  PaddedLock& of_name(const Node& directory, uint64_t hash) const {
    return table()[RangeLock::kTableSize + (hash + directory.inode) % kNameLocks];
  }

  // Whether threads sleep on the lock of that page.
  bool is_crowded(const Node& node, uint64_t offset) const {
    return of_page(node, offset).has_sleepers(group_.load(std::memory_order_relaxed) != nullptr);
  }
  // Comes before a call that changes the file at about that offset, and lasts until it has ended.
  // Appends go one at a time anyway, so they keep to a turnstile for as long as it has threads.
  std::optional<Turn> await_turn(const Node& node, uint64_t offset, bool appends) {
    if (single_threaded() || !(node.lock.has_sleepers() || is_crowded(node, offset) ||
                               (appends && turnstiles_.is_in_use(node)))) [[likely]] {
      return std::nullopt;
    }
    return std::optional<Turn>(std::in_place, turnstiles_, node);
  }

  // Moves whenever a member of the trust group changes these bytes, or the file's size.
  uint64_t group_version(InodeNumber inode, uint64_t from, uint64_t to) const {
    PaddedLock* const group = group_.load(std::memory_order_acquire);
    if (group == nullptr) return 0;
    return RangeLock(group, inode, from, to).acquisitions() +
           file_lock_in(group, inode).acquisitions();
  }

 private:
  static constexpr size_t kNameLocks = 256;
  static_assert(ARCKFS_MAX_WORKERS == 1 << ARCKFS_WORKER_BITS && ARCKFS_WORKER_BITS == 8);

  LockOwner owner(uint32_t worker) const {
    return {(client_ + 1) << ARCKFS_WORKER_BITS | worker, &channel_};
  }
  static PaddedLock& file_lock_in(PaddedLock* group, InodeNumber inode) {
    return group[ARCKFS_RANGE_LOCKS + inode * 0x9e3779b1U / 65536 % ARCKFS_FILE_LOCKS];
  }
  PaddedLock* table() const { return reinterpret_cast<PaddedLock*>(memory_.base()); }

  Channel& channel_;
  Mapping memory_ = Mapping::of_zeros((RangeLock::kTableSize + kNameLocks) * sizeof(PaddedLock));
  std::atomic<PaddedLock*> group_ = nullptr;
  std::atomic<uint32_t> client_ = 0;
  alignas(128) Turnstiles turnstiles_;
};

}  // namespace arckfs_internal::libfs
