#include "libfs/client/node_cache.h"

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int64_t kMostNodes = 1 << 20;
// Workers count nodes and take generations in batches, so that threads seldom share a line.
constexpr int32_t kCountBatch = 256;
constexpr uint32_t kGenerationBatch = 1024;

}  // namespace

void NodeCache::count(Call& call, int32_t more) {
  int32_t& uncounted = call.worker.uncounted_nodes;
  if (std::abs(uncounted += more) < kCountBatch) return;
  if ((count_ += std::exchange(uncounted, 0)) > kMostNodes) call.worker.has_chores = true;
}

// The new file's page was free, so any node that has its number is a dead file's.
void NodeCache::add_new(Call& call, Node* node) {
  std::atomic<Node*>& slot = nodes_.at(page_of(node->inode));
  for (Node* old = nullptr; !slot.compare_exchange_strong(old, node); old = nullptr) {
    const Guard lock(old->lock);
    forget(call, *old);
  }
  count(call, 1);
}

Node* NodeCache::get_or_add(Call& call, InodeNumber inode, mode_t type, uint64_t generation) {
  Node* node = get(inode);
  if (node != nullptr) return node;
  auto made = std::make_unique<Node>(inode, type, generation);
  if (!nodes_.at(page_of(inode)).compare_exchange_strong(node, made.get())) return node;
  count(call, 1);
  ++met_;
  if (is_due_for_sweep()) call.worker.has_chores = true;
  return made.release();
}

void NodeCache::forget(Call& call, Node& node) {
  if (!std::exchange(node.cached, false)) return;
  node.token = kNoToken;
  call.client.changes.note_changed(node);
  nodes_.at(page_of(node.inode)).store(nullptr, std::memory_order_release);
  count(call, -1);
  if (node.opens == 0) call.discard(&node);
}

// A sweep looks at every node, so it waits until a fair part of them are new.
bool NodeCache::is_due_for_sweep() const {
  return met_ > std::max<int64_t>(ARCKFS_SLOTS_FOR_AHEAD, count_ / 8);
}

// A node can be rebuilt only from a fresh lease, so one whose lease lasts must stay.
void NodeCache::forget_unused(Call& call, bool only_regular) {
  nodes_.for_each_nonzero([&](Node* node) {
    if (only_regular && (!S_ISREG(node->type) || node->is_new() || call.client.holds(*node)))
      return;
    const Guard lock(node->lock);
    if (only_regular && is_spent(node->token)) return;
    if (node->opens == 0 && !call.client.holds(*node)) forget(call, *node);
  });
}

void NodeCache::trim(Call& call) {
  if (is_due_for_sweep() && met_.exchange(0) != 0) forget_unused(call, true);
  if (count_ > kMostNodes && call.surrender(true).ok()) forget_unused(call, false);
}

uint64_t NodeCache::new_generation(Call& call) {
  uint64_t& next = call.worker.next_generation;
  if (next % kGenerationBatch == 0) next = generations_.fetch_add(kGenerationBatch);
  return join_halves(next++, call.client.identity.serial);
}

}  // namespace arckfs_internal::libfs
