// The write of one range, which takes the file's lock only if it must.
#include "libfs/file/write_data.h"

namespace arckfs_internal::libfs {

[[gnu::flatten, gnu::noinline]] Outcome write_range(const FileScope& scope, uint64_t size,
                                                    Buffers& bytes, uint64_t offset) {
  const uint64_t end = offset + bytes.bytes;
  if (end > size && !scope.has_file_lock()) return kDeclined;
  Write write(scope, size, std::max(size, end));
  TRY(write.plan(offset, end));
  if (write.needs_file_lock() && !scope.has_file_lock()) return kDeclined;
  TRY(write.reserve());
  write.stage(bytes, offset);
  return write.commit();
}

[[gnu::flatten]] Outcome write_data(Call& call, Node& node, Buffers from, WritePosition position) {
  if (from.bytes > kMostBytesAtOnce || call.evictions() != 0) [[unlikely]] {
    return write_long(call, node, from, position);
  }
  return FileScope::within(call, node, [&](FileScope& scope) {
    TRY(begin_data_change(scope));
    // The last write's write-back may have put the size and the entry out of the cache.
    const PageIndex likely = position.likely_offset() / kPageBytes % kMaxFilePages;
    cpu::prefetch_to_store(&scope.inode.head.size);
    cpu::prefetch_to_store(run_at(call.pool, scope.inode, likely).entries);
    // An overwrite needs only its range's lock, so that writers of one file run side by side.
    if (!position.append && !position.shared) {
      const Outcome outcome = write_in_turn(scope, from, position, write_range);
      if (outcome != kDeclined) return outcome;
    }
    TRY(scope.lock_file());
    return write_in_turn(scope, from, position, write_range);
  });
}

}  // namespace arckfs_internal::libfs
