#include "libfs/file/offset.h"

#include "libfs/file/data.h"

namespace arckfs_internal::libfs {
namespace {

// A witness is a distance from the offset, above what the file had there before the write: a byte,
// or one of these two.
constexpr int kValueBits = 16;
constexpr uint64_t kUnreadable = 0x100;
constexpr uint64_t kNoDifference = 0x101;  // the file shows the write's bytes already

// The bytes are within one page, and inside the file.
bool read_bytes(const OffsetFile& file, uint64_t at, std::span<std::byte> to) {
  const iovec part{to.data(), to.size()};
  return copy_out(file.pool, file.inode, {&part, to.size()}, at, at + to.size());
}

// Finds the first byte that the write changes. It is usually in the first line.
uint64_t find_witness(const OffsetFile& file, uint64_t offset, Buffers bytes) {
  std::array<std::byte, kPageBytes> before;
  std::optional<uint64_t> witness;
  for (uint64_t done = 0; done < bytes.bytes && !witness;) {
    const uint64_t unit = done == 0 ? kLineBytes : kPageBytes;
    const size_t count = std::min(unit - (offset + done) % unit, bytes.bytes - done);
    if (!read_bytes(file, offset + done, {before.data(), count})) {
      return done << kValueBits | kUnreadable;
    }
    const std::byte* old = before.data();
    bytes.take(count, [&](const std::byte* piece, size_t length) {
      if (!witness && std::memcmp(old, piece, length) != 0) {
        const std::byte* const differing = std::mismatch(old, old + length - 1, piece).first;
        witness = (done + (differing - before.data())) << kValueBits |
                  std::to_integer<uint64_t>(*differing);
      }
      old += length;
    });
    done += count;
  }
  return witness.value_or(kNoDifference);
}

}  // namespace

bool SharedOffset::has_happened(Mark mark, const OffsetFile& file) const {
  const uint64_t size = size_of(file.inode);
  if (!mark.overwrites()) return size >= mark.end();
  const uint64_t witness = load_once(share_.witness);
  const uint64_t at = static_cast<uint64_t>(mark.offset) + (witness >> kValueBits);
  if (at >= size) return false;
  std::byte now{};
  return (read_bytes(file, at, {&now, 1}) ? std::to_integer<uint64_t>(now) : kUnreadable) !=
         witness % (1 << kValueBits);
}

SharedOffset::Mark SharedOffset::begin_overwrite(const WriteScope& scope, Mark mine,
                                                 const OffsetFile& file, const Buffers& bytes,
                                                 bool& changes_nothing) const {
  const uint64_t witness = find_witness(file, mine.offset, bytes);
  if (scope.evicted()) return mine;
  store_once(share_.witness, witness);
  const Mark marked{mine.offset, mine.turn | Mark::kOverwrites | 2 * bytes.bytes};
  if (!exchange(mine, marked)) return mine;
  changes_nothing = witness == kNoDifference;
  return marked;
}

}  // namespace arckfs_internal::libfs
