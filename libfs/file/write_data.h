// What short and long writes of one range share.
#pragma once

#include "libfs/client/probes.h"
#include "libfs/file/write.h"

namespace arckfs_internal::libfs {

// A longer write is copied before it takes the file's lease, and in steps of this size.
inline constexpr size_t kMostBytesAtOnce = 2 << 20;

// Finds where the write goes, locks that range, and calls `write` as it would write_range().
template <typename WriteRange>
inline Outcome write_in_turn(FileScope& scope, const Buffers& from, const WritePosition& position,
                             WriteRange&& write) {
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
  if (const Outcome written = write(scope, size, part, offset); !written.ok()) {
    if (!turn.was_passed()) return written;
    scope.count_as_committed();
  }
  turn.wrote_up_to(end);
  probe::write(scope.call.client, part.bytes);
  return done(part.bytes);
}

// long_write.cc. As write_data(), for a write that is long or has been evicted. It makes its own
// attempts, and never gives kRetry.
[[gnu::noinline]] Outcome write_long(Call& call, Node& node, const Buffers& from,
                                     const WritePosition& position);

}  // namespace arckfs_internal::libfs
