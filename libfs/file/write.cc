// The write of one range, which takes the node's lock only if it must.
#include "libfs/file/write.h"

#include "libfs/client/probes.h"

namespace arckfs_internal {
namespace {

constexpr int kNeedsNodeLock = kRetry - 1;

int write_range(Call& call, Node& node, const Locked& file, Buffers& bytes, uint64_t offset,
                bool node_locked) {
  const uint64_t end = offset + bytes.bytes;
  if (end > file.size && !node_locked) return kNeedsNodeLock;
  if (file.frozen && !thaw(call, node, file.ticket, std::min(offset, file.size), end))
    return kRetry;
  Write write(call, node, file.ticket, file.size, std::max(file.size, end));
  if (!write.survey(offset, end)) return -EIO;
  if (write.fills_holes() && !node_locked) return kNeedsNodeLock;
  if (!write.has_pages()) return kRetry;
  if (offset > file.size) zero_gap(call, node, file.size, offset);
  write.stage(bytes, offset);
  write.commit();
  return 0;
}

}  // namespace

int write_locked(Call& call, Node& node, const Locked& file, Buffers bytes, uint64_t offset) {
  return write_range(call, node, file, bytes, offset, true);
}

ssize_t write_data(Call& call, Node& node, Buffers from, WritePlace place) {
  if (const int error = call.need(node, ARCKFS_WRITE)) return error;
  const uint64_t ticket = node.ticket;
  const Announcement announcement(call, ticket);
  if (!announcement) return kRetry;
  note_modification(call, node, ticket);

  // Read under the lease, a shared offset moves atomically with the write.
  int64_t start = place.cursor != nullptr ? load_once(*place.cursor) : place.offset;
  uint64_t offset = start;
  const uint64_t& size = call.client.inode_page(node).head.size;
  const auto write = [&](uint64_t lock_from, bool node_locked) {
    if (offset > ARCKFS_MAX_FILE_BYTES - from.bytes) return -EFBIG;
    RangeLock range = call.client.range_lock(node, lock_from, offset + from.bytes);
    const std::lock_guard lock(range);
    return write_range(call, node, {ticket, load_once(size), announcement.frozen()}, from, offset,
                       node_locked);
  };

  int error = kNeedsNodeLock;
  if (!place.append && offset + from.bytes <= load_once(size)) error = write(offset, false);
  if (error == kNeedsNodeLock) {
    const std::lock_guard lock(node.lock);
    if (place.append) offset = load_once(size);
    error = write(std::min(offset, load_once(size)), true);
  }
  if (error != 0) return error;
  // A seek by another process meanwhile counts as the later.
  if (place.cursor != nullptr && !announcement.evicted()) {
    __atomic_compare_exchange_n(place.cursor, &start, static_cast<int64_t>(offset + from.bytes),
                                false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  }
  probe::write(call.client, from.bytes);
  return static_cast<ssize_t>(from.bytes);
}

}  // namespace arckfs_internal
