// The offset of an open file that several processes have.
//
// A read or a seek takes no lock: it notes the offset, does its work, and moves the offset only if
// nobody has meanwhile. A write cannot be done again, so it makes the offset's turn odd while it
// runs. It does so under its announcement and the file's lock, so whoever then gets a lease and
// that lock knows that the writer has finished or died, and waits for nothing else. If the writer
// was extending the file, the turn says how far, and the file's size tells whether it got there.
#pragma once

#include "libfs/client/call.h"

namespace arckfs_internal {

class SharedCursor {
 public:
  // The turn's upper half counts moves. During a write the lower half is odd, and holds twice the
  // distance from the offset to the file's new end, if the write gives it one.
  struct Mark {
    bool is_being_written() const { return turn % 2 != 0; }
    uint64_t next_turn() const { return (turn | UINT32_MAX) + 1; }
    // The offset, once any write that this shows is over and has left the file at that size.
    int64_t settled_offset(uint64_t size) const {
      const uint64_t end = static_cast<uint64_t>(offset) + (turn & UINT32_MAX) / 2;
      return size >= end ? static_cast<int64_t>(end) : offset;
    }
    bool operator==(const Mark&) const = default;

    int64_t offset;
    uint64_t turn;
  };

  explicit SharedCursor(arckfs_share& share) : share_(share) {}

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
  Mark begin_write(const Announcement& announcement, uint64_t size, EndFrom end_from) const {
    for (;;) {
      const Mark before = load();
      const int64_t start = before.settled_offset(size);
      const uint64_t end = end_from(start);
      const uint64_t distance = end > size && end - start <= INT32_MAX ? end - start : 0;
      const Mark mine{start, before.next_turn() + 2 * distance + 1};
      if (announcement.evicted()) return {before.offset, before.turn - 1};
      if (exchange(before, mine)) return mine;
    }
  }

  // One attempt to wait for the write that `mark` shows, and to end it if its writer never will.
  int await_write(Call& call, Node& node, Mark mark) const {
    if (const int error = call.need(node, ARCKFS_READ)) return error;
    const uint64_t ticket = node.ticket;
    const FileLock whole = call.file_lock(node);
    const std::lock_guard lock(whole);
    const uint64_t size = load_once(call.client.inode_page(node).head.size);
    if (!call.client.still_holds(node, ticket)) return kRetry;
    move(mark, mark.settled_offset(size));
    return 0;
  }

 private:
  static_assert(offsetof(arckfs_share, offset) % sizeof(Mark) == 0 &&
                offsetof(arckfs_share, turn) == offsetof(arckfs_share, offset) + sizeof(int64_t));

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
struct WritePlace {
  int64_t likely_offset() const { return cursor != nullptr ? load_once(cursor->offset) : offset; }

  int64_t offset;        // unless one of the next three applies
  arckfs_share* cursor;  // holds the file's own offset, to use and advance
  bool shared;           // other processes have that offset too
  bool append;
  uint64_t limit;  // the write stops at this offset
};

// A write's use of its place. If the offset is shared, this must live under the file's lock, and
// the caller must not have lost its seat: a dead member's last change may yet move the size.
class WriteTurn {
 public:
  WriteTurn(const WritePlace& place, const Announcement& announcement, const uint64_t& size,
            size_t bytes)
      : place_(place),
        announcement_(announcement),
        mark_(place.shared ? begin(load_once(size), bytes)
                           : SharedCursor::Mark{place.likely_offset(), 0}),
        end_(mark_.offset) {}
  WriteTurn(const WriteTurn&) = delete;
  ~WriteTurn() {
    if (place_.cursor == nullptr || announcement_.evicted()) return;
    if (place_.shared) {
      SharedCursor(*place_.cursor).move(mark_, end_);
    } else {
      store_once(place_.cursor->offset, end_);
    }
  }

  uint64_t start() const { return mark_.offset; }
  void wrote_up_to(uint64_t end) { end_ = static_cast<int64_t>(end); }

 private:
  SharedCursor::Mark begin(uint64_t size, size_t bytes) const {
    return SharedCursor(*place_.cursor).begin_write(announcement_, size, [&](uint64_t offset) {
      return std::min((place_.append ? size : offset) + bytes, place_.limit);
    });
  }

  const WritePlace& place_;
  const Announcement& announcement_;
  const SharedCursor::Mark mark_;
  int64_t end_;
};

}  // namespace arckfs_internal
