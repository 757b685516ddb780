// The write of one range, which takes the file's lock only if it must.
#include "libfs/client/probes.h"
#include "libfs/file/write.h"

namespace arckfs_internal::libfs {
namespace {

// Finds where the write goes, locks that range, and writes it. kDeclined as for write_range().
Outcome write_in_turn(FileScope& scope, const Buffers& from, const WritePosition& position) {
  const OffsetFile file{scope.call.pool, scope.inode};
  WriteTurn turn(position, scope, file, from.bytes);
  if (turn.is_too_late()) return kOffsetTaken;
  const uint64_t offset = position.append ? scope.size() : turn.start();
  if (offset >= position.limit) return fail(EDOM);  // the preload raises SIGXFSZ for this
  Buffers part = from.first(position.limit - offset);
  const uint64_t end = offset + part.bytes;
  if (offset > ARCKFS_MAX_FILE_BYTES - part.bytes) return fail(EFBIG);
  if (!scope.has_file_lock() && end > scope.size()) return kDeclined;
  // A write past the end zeroes the gap before it too.
  TRY(scope.lock_range(scope.has_file_lock() ? std::min(offset, scope.size()) : offset, end));
  const uint64_t size = scope.size();
  if (end <= size) turn.will_overwrite(file, part);
  TRY(write_range(scope, size, part, offset));
  turn.wrote_up_to(end);
  probe::write(scope.call.client, part.bytes);
  return done(part.bytes);
}

}  // namespace

[[gnu::flatten, gnu::noinline]] Outcome write_range(const FileScope& scope, uint64_t size,
                                                    Buffers& bytes, uint64_t offset) {
  const uint64_t end = offset + bytes.bytes;
  if (end > size && !scope.has_file_lock()) return kDeclined;
  Write write(scope, size, std::max(size, end));
  TRY(write.plan(offset, end));
  if (write.fills_holes() && !scope.has_file_lock()) return kDeclined;
  TRY(write.reserve());
  write.stage(bytes, offset);
  write.commit();
  return kDone;
}

[[gnu::flatten]] Outcome write_data(Call& call, Node& node, Buffers from, WritePosition position) {
  return FileScope::within(call, node, [&](FileScope& scope) {
    TRY(begin_data_change(scope));
    // The last write's write-back may have put the size and the entry out of the cache.
    const PageIndex likely = position.likely_offset() / kPageBytes % kMaxFilePages;
    cpu::prefetch_to_store(&scope.inode.head.size);
    cpu::prefetch_to_store(run_at(call.pool, scope.inode, likely).entries);
    // An overwrite needs only its range's lock, so that writers of one file run side by side.
    if (!position.append && !position.shared) {
      const Outcome outcome = write_in_turn(scope, from, position);
      if (outcome != kDeclined) return outcome;
    }
    TRY(scope.lock_file());
    return write_in_turn(scope, from, position);
  });
}

}  // namespace arckfs_internal::libfs
