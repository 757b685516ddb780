// The cache of nodes, and its bound.
#include "libfs/client/call.h"
#include "libfs/dir/name_table.h"

namespace arckfs_internal {
namespace {

constexpr int64_t kMostNodes = 1 << 20;
constexpr int32_t kCountBatch = 256;
constexpr uint32_t kGenerationBatch = 1024;

}  // namespace

Node::~Node() { delete static_cast<NameTable*>(names); }

void Call::count_nodes(int32_t more) {
  worker.uncounted_nodes += more;
  if (std::abs(worker.uncounted_nodes) < kCountBatch) return;
  if ((client.node_count += std::exchange(worker.uncounted_nodes, 0)) > kMostNodes) {
    has_chores_ = true;
  }
}

// For a new file. Its page was free, so any node found in its place is that of a dead file.
void Call::cache(Node* node) {
  std::atomic<Node*>& slot = client.nodes.at(node->inode);
  for (Node* old = nullptr; !slot.compare_exchange_strong(old, node); old = nullptr) {
    const std::lock_guard lock(old->lock);
    uncache(*old);
  }
  count_nodes(1);
}

Node* Call::cache_if_absent(InodeNumber inode, mode_t type, uint64_t generation) {
  Node* node = client.nodes.get(inode);
  if (node != nullptr) return node;
  auto made = std::make_unique<Node>(inode, type, generation);
  if (!client.nodes.at(inode).compare_exchange_strong(node, made.get())) return node;
  count_nodes(1);
  return made.release();
}

void Call::uncache(Node& node) {
  if (!std::exchange(node.cached, false)) return;
  node.token = 0;
  client.note_changed(node);
  client.nodes.at(node.inode).store(nullptr, std::memory_order_release);
  count_nodes(-1);
  if (node.opens == 0) client.retire(worker, &node);
}

// A node can be rebuilt only from a fresh lease, so all leases go first.
void Call::trim_cache() {
  if (client.node_count <= kMostNodes || surrender(true) != 0) return;
  client.nodes.for_each_nonzero([&](Node* node) {
    const std::lock_guard lock(node->lock);
    if (node->opens == 0 && !client.holds(*node)) uncache(*node);
  });
}

uint64_t Call::new_generation() {
  if (worker.next_generation % kGenerationBatch == 0) {
    worker.next_generation = client.generations.fetch_add(kGenerationBatch);
  }
  return join_halves(worker.next_generation++, client.serial);
}

}  // namespace arckfs_internal
