// The nodes that a client remembers, by inode number, and the bound on how many.
#pragma once

#include "libfs/base/page_map.h"
#include "libfs/client/node.h"

namespace arckfs_internal::libfs {

class Call;

class NodeCache {
 public:
  explicit NodeCache(PageNumber end) : nodes_(end) {}
  ~NodeCache() {
    nodes_.for_each_nonzero([](Node* node) { delete node; });
  }

  bool valid() const { return nodes_.valid(); }
  // Null if there is none. Any number may be asked about. The node lasts until the call ends.
  Node* get(InodeNumber inode) const { return nodes_.get(page_of(inode)); }
  // Adds the node of a file that has just been made.
  void add_new(Call& call, Node* node);
  // Returns whichever node then has that number. A node that it makes has no lease.
  Node* get_or_add(Call& call, InodeNumber inode, mode_t type, uint64_t generation);
  // The node loses its lease, and is freed once no open file has it.
  void forget(Call& call, Node& node) ABSL_EXCLUSIVE_LOCKS_REQUIRED(node.lock);
  // Now and then forgets the regular files whose leases have ended. If there are too many nodes
  // even so, it makes a request, and forgets every one that is not open.
  void trim(Call& call);
  // For a new file. No other file of the pool has had it.
  uint64_t new_generation(Call& call);

 private:
  void count(Call& call, int32_t more);
  bool is_due_for_sweep() const;
  void forget_unused(Call& call, bool only_regular);

  PageMap<Node*> nodes_;
  alignas(128) std::atomic<int64_t> count_ = 0;
  std::atomic<int64_t> met_ = 0;  // files of others, since the last sweep
  std::atomic<uint32_t> generations_ = 0;
};

}  // namespace arckfs_internal::libfs
