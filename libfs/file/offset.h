// The offset of an open file that several processes have.
//
// A read or a seek takes no lock: it notes the offset, does its work, and moves the offset only if
// nobody has meanwhile. A write cannot be done again, so it makes the offset's turn odd while it
// runs. It does so under its announcement and the file's lock, so whoever then gets a lease and
// that lock knows that the writer has finished or died, and waits for nothing else. The turn says
// where the write would end, and the file tells whether it happened: by its size if the write was
// extending it, and otherwise by a witness, which is the first byte that the write would change.
//
// The mount takes the offset over by a last move, to kTaken. No call succeeds from there.
#pragma once

#include "libfs/client/read_scope.h"
#include "libfs/client/write_scope.h"

namespace arckfs_internal::libfs {

class Buffers;

// The file that an offset is in, under a lease and the file's lock.
struct OffsetFile {
  uint64_t size() const { return load_once(inode.head.size); }

  const Pool& pool;
  arckfs_inode_page& inode;
};

inline constexpr Outcome kOffsetTaken = fail(EREMCHG);

class SharedOffset {
 public:
  static constexpr int64_t kTaken = INT64_MIN;

  // The turn's bits above kOverwrites count moves. During a write the lower half is odd, and holds
  // twice the distance from the offset to the write's end, once the file could tell of the write.
  struct Mark {
    static constexpr uint64_t kOverwrites = uint64_t{1} << 32;

    bool is_being_written() const { return turn % 2 != 0; }
    bool overwrites() const { return (turn & kOverwrites) != 0; }
    uint64_t next_turn() const { return (turn | kOverwrites | UINT32_MAX) + 1; }
    uint64_t end() const { return static_cast<uint64_t>(offset) + (turn & UINT32_MAX) / 2; }
    bool operator==(const Mark&) const = default;

    int64_t offset;
    uint64_t turn;
  };

  explicit SharedOffset(arckfs_share& share) : share_(share) {}

  // The halves may be of different moments, and then no move from it succeeds.
  Mark load() const {
    const uint64_t turn = load_once(share_.turn);
    cpu::order_loads();
    return {load_once(share_.offset), turn};
  }

  // Fails unless the offset is as `from` found it. Ends a write, if `from` is of one.
  bool move(Mark from, int64_t to) const { return exchange(from, {to, from.next_turn()}); }

  // Needs the file's lock. It takes over from a writer that died; an evicted one takes nothing.
  // end_from(offset) is where the write will end.
  template <typename EndFrom>
  Mark begin_write(const WriteScope& scope, const OffsetFile& file, EndFrom end_from) const {
    for (;;) {
      const Mark before = load();
      if (before.offset == kTaken) return before;
      const int64_t start = offset_after_write(before, file);
      const uint64_t end = end_from(start);
      const uint64_t distance = end > file.size() && end - start <= INT32_MAX ? end - start : 0;
      const Mark mine{start, before.next_turn() + 2 * distance + 1};
      if (scope.evicted()) return {before.offset, before.turn - 1};
      if (exchange(before, mine)) return mine;
    }
  }

  // For a write that has begun as `mine` and lies inside the file. Needs the lock of its range too.
  Mark begin_overwrite(const WriteScope& scope, Mark mine, const OffsetFile& file,
                       const Buffers& bytes, bool& changes_nothing) const;

  // One attempt to wait for the write that `mark` shows, and to end it if its writer never will.
  Outcome await_write(Call& call, Node& node, Mark mark) const {
    return ReadScope::of_inode(call, node, [&](const ReadScope& scope) {
      const FileLock whole = call.file_lock(node);
      const std::lock_guard lock(whole);
      const int64_t offset = offset_after_write(mark, {call.pool, scope.inode});
      if (scope.lasts()) move(mark, offset);
      return kDone;
    });
  }

 private:
  static_assert(offsetof(arckfs_share, offset) % sizeof(Mark) == 0 &&
                offsetof(arckfs_share, turn) == offsetof(arckfs_share, offset) + sizeof(int64_t));

  // The offset, once any write that `mark` shows is over.
  int64_t offset_after_write(Mark mark, const OffsetFile& file) const {
    return mark.is_being_written() && has_happened(mark, file) ? static_cast<int64_t>(mark.end())
                                                               : mark.offset;
  }
  [[gnu::cold, gnu::noinline]] bool has_happened(Mark mark, const OffsetFile& file) const;

  [[gnu::target("cx16"), gnu::noinline]] bool exchange(Mark from, Mark to) const {
    using Pair [[gnu::may_alias]] = unsigned __int128;
    const auto pair = [](Mark mark) {
      return Pair{mark.turn} << 64 | static_cast<uint64_t>(mark.offset);
    };
    auto* const both = static_cast<Pair*>(__builtin_assume_aligned(&share_.offset, sizeof(Pair)));
    return __sync_bool_compare_and_swap(both, pair(from), pair(to));
  }

  arckfs_share& share_;
};

// Where a write goes.
struct WritePosition {
  int64_t likely_offset() const {
    return own_offset != nullptr ? load_once(own_offset->offset) : offset;
  }

  int64_t offset;            // unless one of the next three applies
  arckfs_share* own_offset;  // holds the file's own offset, to use and advance
  bool shared;               // other processes have that offset too
  bool append;
  uint64_t limit;  // the write stops at this offset
};

// A write's use of its position. If the offset is shared, this must live under the file's lock.
class WriteTurn {
 public:
  WriteTurn(const WritePosition& position, const WriteScope& scope, const OffsetFile& file,
            size_t bytes)
      : position_(position),
        scope_(scope),
        mark_(position.shared ? begin(file, bytes)
                              : SharedOffset::Mark{position.likely_offset(), 0}),
        end_(mark_.offset) {}
  WriteTurn(const WriteTurn&) = delete;
  ~WriteTurn() {
    if (position_.own_offset == nullptr || is_too_late()) return;
    if (position_.shared) {
      // After an eviction this fails if another process has ended the write, as for one that died.
      SharedOffset(*position_.own_offset).move(mark_, end_);
    } else {
      store_once(position_.own_offset->offset, end_);
    }
  }

  // The mount has taken the offset over, so nothing may be written.
  bool is_too_late() const { return mark_.offset == SharedOffset::kTaken; }
  uint64_t start() const { return mark_.offset; }
  // Comes before a write that leaves the size as it is, under the lock of its range.
  void will_overwrite(const OffsetFile& file, const Buffers& bytes) {
    if (!position_.shared) return;
    mark_ = SharedOffset(*position_.own_offset)
                .begin_overwrite(scope_, mark_, file, bytes, changes_nothing_);
  }
  // For a write that has failed. Whether another process has moved the offset past it all the same,
  // after an eviction, since the file showed its bytes already. It has then as good as happened.
  bool was_passed() const {
    if (!position_.shared || !changes_nothing_ || !scope_.evicted()) return false;
    return !SharedOffset(*position_.own_offset).move(mark_, mark_.offset);
  }
  void wrote_up_to(uint64_t end) { end_ = static_cast<int64_t>(end); }

 private:
  SharedOffset::Mark begin(const OffsetFile& file, size_t bytes) const {
    return SharedOffset(*position_.own_offset).begin_write(scope_, file, [&](uint64_t offset) {
      return std::min((position_.append ? file.size() : offset) + bytes, position_.limit);
    });
  }

  const WritePosition& position_;
  const WriteScope& scope_;
  SharedOffset::Mark mark_;
  int64_t end_;
  bool changes_nothing_ = false;
};

}  // namespace arckfs_internal::libfs
