// The locks among a client's threads, and among the members of a trust group. docs/design.md gives
// their order.
#pragma once

#include "corestate/base/mapping.h"
#include "libfs/client/node.h"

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
};

}  // namespace arckfs_internal::libfs
