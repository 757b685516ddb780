// Reads a whole file of a live pool as it was at one instant.
//
// No call changes a file while another client has a read lease on it, so all that is read under one
// token is of one instant.
//
// The first try holds up nobody, and is given up as soon as the lease ends. Later ones pin the
// file's longest runs of pages, as a snapshot does, and copy the rest in a long read, for which
// writers wait up to the lease term, or if it is to freeze them, to its end. The pinned runs are
// copied afterwards, at leisure.
#include <queue>

#include "corestate/base/hash.h"
#include "corestate/views/index.h"
#include "libfs/attachment/attachment.h"
#include "libfs/file/attributes.h"
#include "libfs/file/data.h"
#include "libfs/file/xattrs.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

constexpr PageIndex kChunkPages = Sink::kMostBytes / kPageBytes;
// Copying this many holds writers up for less time than copying on write would cost them.
constexpr PageIndex kFewPages = 4 * kChunkPages;
// No try starts once either limit is reached. The time allows two tries that each take the whole of
// the default lease term.
constexpr int kMostTries = 64;
constexpr int64_t kPatienceNs = 3 * kNanosecondsPerSecond;

// One attempt. The caller checks that its token lasted.
Outcome get_all_attributes(Call& call, Node& node, Attributes& out) {
  TRY(get_attributes(call, node, out.info));
  out.xattrs.clear();
  out.has_lost_xattrs = load_once(call.client.inode_page(node).xattrs) == ARCKFS_LOST_PAGE;
  if (!may_have_xattrs(node.type) || out.has_lost_xattrs) return kDone;
  XattrPage page;
  TRY(read_xattrs(call, node, page));
  for_each_xattr(page, [&](const Xattr& found) {
    out.xattrs.emplace_back("user." + std::string(found.name), found.value);
  });
  return kDone;
}

// Pages that are adjacent both in the file and in the pool.
struct Piece {
  bool operator>(const Piece& other) const { return pages.count > other.pages.count; }
  PageIndex end() const { return index + pages.count; }

  PageIndex index;
  arckfs_extent pages;
  Pins::Slots slots;
};

// One try, which ends its pins with it.
class Reading {
 public:
  Reading(Call& call, Node& node, Sink& sink)
      : call_(call), node_(node), inode_(call.client.inode_page(node)), sink_(sink) {}
  Reading(const Reading&) = delete;
  ~Reading() {
    for (Piece& piece : pinned_) call_.client.pins.unlist(piece.slots);
  }

  Outcome gently(Attributes& out) { return under_lease(out, 0); }

  Outcome firmly(Attributes& out, bool freeze) {
    // A long read keeps writers from every lease that its client has.
    TRY(call_.surrender(true));
    arckfs_reply reply;
    TRY(call_.request(new_request(ARCKFS_OP_STATUS), reply));
    // A writer needs a new page for each pinned one that it changes.
    const arckfs_status_reply& space = reply.status;
    const uint64_t spare =
        (space.free_pages - std::min(space.free_pages, space.reserved_pages)) / 2;
    TRY(in_long_read(out, spare, freeze));
    return copy_pinned();
  }

  bool met_stores() const { return met_stores_; }

 private:
  bool holds() const { return call_.client.still_holds(node_, token_); }
  Lease lease() const { return call_.client.leases.of(token_); }
  PageIndex file_pages() const { return divide_up(size_, kPageBytes); }

  // The walks below would take damage for a hole.
  bool has_sound_index() const {
    for (PageIndex index = 0; index < file_pages();) {
      const Run run = run_at(call_.pool, inode_, index);
      if (run.damaged() || !holds()) return false;
      index += run.count;
    }
    return true;
  }

  Outcome in_long_read(Attributes& out, uint64_t most_pinned, bool freeze) {
    const LongRead reading(call_, freeze ? ARCKFS_ENDLESS_READ : ARCKFS_LONG_READ);
    TRY(need_settled(call_, node_));
    return under_lease(out, most_pinned);
  }

  Outcome under_lease(Attributes& out, uint64_t most_pinned) {
    TRY(need_contents(call_, node_, token_));
    TRY(get_all_attributes(call_, node_, out));
    size_ = size_of(inode_);
    if (!has_sound_index()) return holds() ? fail(EIO) : kRetry;
    const bool may_be_stored_to = lease().is_mapped() && node_.unflushed;
    if (most_pinned != 0 && node_.data_pages > kFewPages && lease().allows_snapshots()) {
      pin(most_pinned);
      if (!lease().allows_snapshots()) return kRetry;
    }
    if (may_be_stored_to) return copy_mapped();
    return scan([&](uint64_t offset, std::string_view bytes) { return sink_.put(offset, bytes); });
  }

  // No lease stops a store through a mapping. What reads the same twice was so between the two.
  Outcome copy_mapped() {
    std::array<uint64_t, 2> sums{};
    for (uint64_t& sum : sums) {
      TRY(scan([&](uint64_t offset, std::string_view bytes) {
        sum = XXH3_64bits_withSeed(bytes.data(), bytes.size(), sum + offset);
        return sink_.put(offset, &sum == sums.data() ? bytes : "");
      }));
    }
    met_stores_ = sums[0] != sums[1];
    return met_stores_ ? kRetry : kDone;
  }

  // The file's longest runs of adjacent pages, as many as can be pinned, the longest first.
  std::vector<Piece> longest_pieces() const {
    std::priority_queue<Piece, std::vector<Piece>, std::greater<>> longest;
    Piece last{};
    const auto consider = [&] {
      if (last.pages.count != 0) longest.push(last);
      if (longest.size() > ARCKFS_MAX_PINS) longest.pop();
    };
    for_each_entry(call_.pool, inode_, 0, file_pages(), [&](PageIndex index, arckfs_entry& entry) {
      const uint64_t page = load_once(entry.pages);
      if (!call_.pool.usable(page)) return holds();
      if (index != last.end() || page != last.pages.first + last.pages.count ||
          last.pages.count == ARCKFS_MAX_PIN_PAGES) {
        consider();
        last = {index, {static_cast<PageNumber>(page), 0}, {}};
      }
      ++last.pages.count;
      return holds();
    });
    consider();
    std::vector<Piece> pieces(longest.size());
    for (size_t i = pieces.size(); i-- != 0; longest.pop()) pieces[i] = longest.top();
    return pieces;
  }

  void pin(uint64_t most) {
    for (Piece& piece : longest_pieces()) {
      piece.pages.count = std::min<uint64_t>(piece.pages.count, most);
      most -= piece.pages.count;
      if (piece.pages.count == 0 ||
          !call_.client.pins.list({&piece.pages, 1}, ARCKFS_PIN_SNAPSHOT, piece.slots)) {
        break;
      }
      pinned_.push_back(std::move(piece));
    }
    std::ranges::sort(pinned_, {}, &Piece::index);
  }

  // Where those pages of the file are copied to.
  iovec room_for(PageIndex first, PageIndex end) const {
    static std::array<char, Sink::kMostBytes> chunk;
    return {chunk.data(), std::min(end * kPageBytes, size_) - first * kPageBytes};
  }
  static std::string_view text_of(iovec room) {
    return {static_cast<const char*>(room.iov_base), room.iov_len};
  }

  // Calls take(offset, bytes) for the data that is not pinned. It sees nothing that was copied
  // after the lease ended, which may have been another file's.
  template <typename Take>
  Outcome scan(Take take) {
    PageIndex first = 0;
    PageIndex end = 0;
    const auto flush = [&] {
      if (first == end) return kDone;
      const iovec room = room_for(first, end);
      const uint64_t offset = first * kPageBytes;
      const bool sound =
          copy_out(call_.pool, inode_, {&room, room.iov_len}, offset, offset + room.iov_len);
      return !holds()                      ? kRetry
             : !sound                      ? fail(EIO)
             : take(offset, text_of(room)) ? kDone
                                           : fail(ECANCELED);
    };
    Outcome error = kDone;
    const auto gather = [&](PageIndex index, const arckfs_entry&) {
      if (index != end || end - first == kChunkPages) {
        error = flush();
        first = index;
      }
      end = index + 1;
      return error.ok();
    };
    for (size_t i = 0; error.ok() && i <= pinned_.size(); ++i) {
      for_each_entry(call_.pool, inode_, i != 0 ? pinned_[i - 1].end() : 0,
                     i < pinned_.size() ? pinned_[i].index : file_pages(), gather);
    }
    if (error.ok()) error = flush();
    return holds() ? error : kRetry;
  }

  Outcome copy_pinned() {
    std::array<arckfs_entry, kChunkPages> entries{};
    for (Piece& piece : pinned_) {
      for (PageIndex done = 0; done < piece.pages.count; done += kChunkPages) {
        for (PageIndex i = 0; i < kChunkPages; ++i) entries[i].pages = piece.pages.first + done + i;
        const PageIndex first = piece.index + done;
        const iovec room = room_for(first, std::min(first + kChunkPages, piece.end()));
        if (!copy_out(call_.pool, entries.data(), {&room, room.iov_len})) return fail(EIO);
        if (!sink_.put(first * kPageBytes, text_of(room))) return fail(ECANCELED);
      }
      call_.client.pins.unlist(piece.slots);
    }
    return kDone;
  }

  Call& call_;
  Node& node_;
  arckfs_inode_page& inode_;
  Sink& sink_;
  Token token_ = kNoToken;
  uint64_t size_ = 0;
  std::vector<Piece> pinned_;  // in the file's order
  bool met_stores_ = false;
};

}  // namespace

Result<Attributes> read_attributes(arckfs_file* file) {
  Attributes attributes{};
  const int error = with_node(file, [&](Call& call, Node& node) {
    return ReadScope::of_inode(
        call, node, [&](const ReadScope&) { return get_all_attributes(call, node, attributes); });
  });
  if (error != 0) return errno_failure(-error);
  return attributes;
}

Result<Attributes> read_at_instant(arckfs_file* file, Sink& sink, bool freeze) {
  Attributes attributes{};
  int tries = 0;
  int64_t deadline_ns = INT64_MAX;
  bool met_stores = false;
  const int error = with_node(file, [&](Call& call, Node& node) {
    if (tries == kMostTries || now_ns(CLOCK_MONOTONIC) > deadline_ns) return fail(EBUSY);
    if (tries != 0 && !sink.start_over()) return fail(ECANCELED);
    if (tries == 1) deadline_ns = now_ns(CLOCK_MONOTONIC) + kPatienceNs;
    Reading reading(call, node, sink);
    const Outcome result =
        tries++ == 0 ? reading.gently(attributes) : reading.firmly(attributes, freeze);
    met_stores = reading.met_stores();
    return result;
  });
  if (error == 0) return attributes;
  if (error != -EBUSY) return errno_failure(-error);
  return Failure{
      EBUSY, met_stores
                 ? "it kept changing through a mapping while it was read"
                 : "it is being written, and is too large to copy in a lease term; see --freeze"};
}

}  // namespace arckfs_internal::libfs
