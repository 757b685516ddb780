// The write of one range, which takes the file's lock only if it must.
#include "libfs/file/write.h"

#include "libfs/client/probes.h"

namespace arckfs_internal {
namespace {

constexpr int kNeedsFileLock = kRetry - 1;

[[gnu::flatten, gnu::noinline]] int write_range(Call& call, Node& node, const Locked& file,
                                                Buffers& bytes, uint64_t offset, bool file_locked) {
  const uint64_t end = offset + bytes.bytes;
  if (end > file.size && !file_locked) return kNeedsFileLock;
  if (file.frozen && !thaw(call, node, file.ticket, std::min(offset, file.size), end))
    return kRetry;
  Write write(call, node, file.ticket, file.size, std::max(file.size, end));
  if (!write.survey(offset, end)) return -EIO;
  if (write.fills_holes() && !file_locked) return kNeedsFileLock;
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

  // The last write's commit may have put both lines out of the cache.
  arckfs_inode_page& inode = call.client.inode_page(node);
  const uint64_t& size = inode.head.size;
  const uint64_t likely = place.cursor != nullptr ? load_once(*place.cursor) : place.offset;
  cpu::prefetch_to_store(&size);
  cpu::prefetch_to_store(run_at(call.pool, inode, likely / kPageBytes % kMaxFilePages).entries);
  const auto write = [&](bool file_locked) {
    // Read under the lease, a shared offset moves atomically with the write.
    const int64_t start = place.cursor != nullptr ? load_once(*place.cursor) : place.offset;
    const uint64_t offset = place.append ? load_once(size) : start;
    if (offset > ARCKFS_MAX_FILE_BYTES - from.bytes) return -EFBIG;
    if (!file_locked && offset + from.bytes > load_once(size)) return kNeedsFileLock;
    const uint64_t first = file_locked ? std::min(offset, load_once(size)) : offset;
    RangeLock range = call.range_lock(node, first, offset + from.bytes);
    const std::lock_guard lock(range);
    if (call.has_lost_seat(ticket)) return kRetry;
    const int error = write_range(call, node, {ticket, load_once(size), announcement.frozen()},
                                  from, offset, file_locked);
    if (error == 0 && place.cursor != nullptr && !announcement.evicted()) {
      place.move_cursor(start, offset + from.bytes);
    }
    return error;
  };

  // A joint lease does not keep out those who share the offset.
  const bool contested = place.append || (place.cursor != nullptr && call.is_joint());
  int error = contested ? kNeedsFileLock : write(false);
  if (error == kNeedsFileLock) {
    const FileLock whole = call.file_lock(node);
    const std::lock_guard lock(whole);
    error = write(true);
  }
  if (error != 0) return error;
  probe::write(call.client, from.bytes);
  return static_cast<ssize_t>(from.bytes);
}

}  // namespace arckfs_internal
