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
  if (file.frozen && !thaw(call, node, file.token, std::min(offset, file.size), end))
    return kRetry;
  Write write(call, node, file.token, file.size, std::max(file.size, end));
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
  const uint64_t token = node.token;
  const Announcement announcement(call, token);
  if (!announcement) return kRetry;
  note_modification(call, node, token);

  // The last write's commit may have put both lines out of the cache.
  arckfs_inode_page& inode = call.client.inode_page(node);
  const uint64_t& size = inode.head.size;
  const uint64_t likely = place.likely_offset();
  cpu::prefetch_to_store(&size);
  cpu::prefetch_to_store(run_at(call.pool, inode, likely / kPageBytes % kMaxFilePages).entries);
  const auto write = [&](bool file_locked) -> ssize_t {
    if (place.shared && call.has_lost_seat(token)) return kRetry;
    WriteTurn turn(place, announcement, {call.pool, inode}, from.bytes);
    const uint64_t offset = place.append ? load_once(size) : turn.start();
    if (offset >= place.limit) return -EDOM;
    Buffers part = from.first(place.limit - offset);
    const uint64_t end = offset + part.bytes;
    if (offset > ARCKFS_MAX_FILE_BYTES - part.bytes) return -EFBIG;
    if (!file_locked && end > load_once(size)) return kNeedsFileLock;
    RangeLock range =
        call.range_lock(node, file_locked ? std::min(offset, load_once(size)) : offset, end);
    const std::lock_guard lock(range);
    if (call.has_lost_seat(token)) return kRetry;
    const Locked file{token, load_once(size), announcement.frozen()};
    if (end <= file.size) turn.will_overwrite({call.pool, inode}, part);
    if (const int error = write_range(call, node, file, part, offset, file_locked)) return error;
    turn.wrote_up_to(end);
    return static_cast<ssize_t>(part.bytes);
  };

  ssize_t result = place.append || place.shared ? kNeedsFileLock : write(false);
  if (result == kNeedsFileLock) {
    const FileLock whole = call.file_lock(node);
    const std::lock_guard lock(whole);
    result = write(true);
  }
  if (result > 0) probe::write(call.client, result);
  return result;
}

}  // namespace arckfs_internal
