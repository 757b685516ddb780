// No call changes a file while another client has a read lease on it, so all that is read under one
// token is of one instant.
//
// The first try holds up nobody, and is given up as soon as the lease ends. Later ones pin the
// file's longest runs of pages, as a snapshot does, and copy the rest in a long read, for which
// writers wait up to the lease term, or if it is to freeze them, to its end. The pinned runs are
// copied afterwards, at leisure.
#include "tools/transfer/instant.h"

#include <queue>

#include "corestate/base/hash.h"
#include "corestate/views/index.h"
#include "libfs/file/attributes.h"
#include "libfs/file/data.h"
#include "libfs/file/xattrs.h"
#include "libfs/attachment/handles.h"

namespace arckfs_internal::transfer {
namespace {

constexpr PageIndex kChunkPages = kChunkBytes / kPageBytes;
// Copying this many holds writers up for less time than copying on write would cost them.
constexpr PageIndex kFewPages = 4 * kChunkPages;
// No try starts after either. So two fit, of those that take the whole of the default term.
constexpr int kMostTries = 64;
constexpr int64_t kPatienceNs = 3 * kNanosecondsPerSecond;

// One attempt. The caller checks that its token lasted.
int get_all_attributes(Call& call, Node& node, Attributes& out) {
  if (const int error = get_attributes(call, node, out.info)) return error;
  out.xattrs.clear();
  out.has_lost_xattrs = load_once(call.client.inode_page(node).xattrs) == ARCKFS_LOST_PAGE;
  if (!may_have_xattrs(node.type) || out.has_lost_xattrs) return 0;
  XattrPage page;
  if (const int error = read_xattrs(call, node, page)) return error;
  for_each_xattr(page, [&](const Xattr& found) {
    out.xattrs.emplace_back("user." + std::string(found.name), found.value);
  });
  return 0;
}

// Pages that are adjacent both in the file and in the pool.
struct Piece {
  bool operator>(const Piece& other) const { return pages.count > other.pages.count; }
  PageIndex end() const { return index + pages.count; }

  PageIndex index;
  arckfs_extent pages;
  Pins::Slots slots;
};

// One try, which ends its pins with it. Each step returns 0, kRetry or an error.
class Reading {
 public:
  Reading(Call& call, Node& node, Sink& sink)
      : call_(call), node_(node), inode_(call.client.inode_page(node)), sink_(sink) {}
  Reading(const Reading&) = delete;
  ~Reading() {
    for (Piece& piece : pinned_) call_.client.pins.unlist(piece.slots);
  }

  int gently(Attributes& out) { return under_lease(out, 0); }

  int firmly(Attributes& out, bool freeze) {
    // A long read keeps writers from every lease that its client has.
    if (const int error = call_.surrender(true)) return error;
    arckfs_reply reply;
    if (const int error = call_.request(new_request(ARCKFS_OP_STATUS), reply)) return error;
    // A writer needs a new page for each pinned one that it changes.
    const arckfs_status_reply& space = reply.status;
    const uint64_t spare =
        (space.free_pages - std::min(space.free_pages, space.reserved_pages)) / 2;
    const int error = in_long_read(out, spare, freeze);
    return error != 0 ? error : copy_pinned();
  }

  bool met_stores() const { return met_stores_; }

 private:
  bool holds() const { return call_.client.still_holds(node_, token_); }
  bool has_term(uint64_t flag) const { return (call_.client.lease_word(token_) & flag) != 0; }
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

  int in_long_read(Attributes& out, uint64_t most_pinned, bool freeze) {
    const LongRead reading(call_);
    if (freeze) store_once(call_.worker.shared.announced, ARCKFS_ENDLESS_READ);
    const int error = call_.need_settled(node_);
    return error != 0 ? error : under_lease(out, most_pinned);
  }

  int under_lease(Attributes& out, uint64_t most_pinned) {
    if (const int error = call_.need_contents(node_, token_)) return error;
    if (const int error = get_all_attributes(call_, node_, out)) return error;
    size_ = size_of(inode_);
    if (!has_sound_index()) return holds() ? -EIO : kRetry;
    const bool may_be_stored_to = has_term(ARCKFS_MAPPED) && node_.unflushed;
    if (most_pinned != 0 && node_.data_pages > kFewPages && has_term(ARCKFS_PINNABLE)) {
      pin(most_pinned);
      if (!has_term(ARCKFS_PINNABLE)) return kRetry;
    }
    if (may_be_stored_to) return copy_mapped();
    return scan([&](uint64_t offset, std::string_view bytes) { return sink_.put(offset, bytes); });
  }

  // No lease stops a store through a mapping. What reads the same twice was so between the two.
  int copy_mapped() {
    std::array<uint64_t, 2> sums{};
    for (uint64_t& sum : sums) {
      const int error = scan([&](uint64_t offset, std::string_view bytes) {
        sum = XXH3_64bits_withSeed(bytes.data(), bytes.size(), sum + offset);
        return sink_.put(offset, &sum == sums.data() ? bytes : "");
      });
      if (error != 0) return error;
    }
    met_stores_ = sums[0] != sums[1];
    return met_stores_ ? kRetry : 0;
  }

  // The longest first.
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
    static std::array<char, kChunkBytes> chunk;
    return {chunk.data(), std::min(end * kPageBytes, size_) - first * kPageBytes};
  }
  static std::string_view text_of(iovec room) {
    return {static_cast<const char*>(room.iov_base), room.iov_len};
  }

  // Calls take(offset, bytes) for the data that is not pinned. It sees nothing that was copied
  // after the lease ended, which may have been another file's.
  template <typename Take>
  int scan(Take take) {
    PageIndex first = 0;
    PageIndex end = 0;
    const auto flush = [&] {
      if (first == end) return 0;
      const iovec room = room_for(first, end);
      const uint64_t offset = first * kPageBytes;
      const bool sound =
          copy_out(call_.pool, inode_, {&room, room.iov_len}, offset, offset + room.iov_len);
      return !holds() ? kRetry : !sound ? -EIO : take(offset, text_of(room)) ? 0 : -ECANCELED;
    };
    int error = 0;
    const auto gather = [&](PageIndex index, const arckfs_entry&) {
      if (index != end || end - first == kChunkPages) {
        error = flush();
        first = index;
      }
      end = index + 1;
      return error == 0;
    };
    for (size_t i = 0; error == 0 && i <= pinned_.size(); ++i) {
      for_each_entry(call_.pool, inode_, i != 0 ? pinned_[i - 1].end() : 0,
                     i < pinned_.size() ? pinned_[i].index : file_pages(), gather);
    }
    if (error == 0) error = flush();
    return holds() ? error : kRetry;
  }

  int copy_pinned() {
    std::array<arckfs_entry, kChunkPages> entries{};
    for (Piece& piece : pinned_) {
      for (PageIndex done = 0; done < piece.pages.count; done += kChunkPages) {
        for (PageIndex i = 0; i < kChunkPages; ++i) entries[i].pages = piece.pages.first + done + i;
        const PageIndex first = piece.index + done;
        const iovec room = room_for(first, std::min(first + kChunkPages, piece.end()));
        if (!copy_out(call_.pool, entries.data(), {&room, room.iov_len})) return -EIO;
        if (!sink_.put(first * kPageBytes, text_of(room))) return -ECANCELED;
      }
      call_.client.pins.unlist(piece.slots);
    }
    return 0;
  }

  Call& call_;
  Node& node_;
  arckfs_inode_page& inode_;
  Sink& sink_;
  uint64_t token_ = 0;
  uint64_t size_ = 0;
  std::vector<Piece> pinned_;  // in the file's order
  bool met_stores_ = false;
};

}  // namespace

Result<Attributes> read_attributes(arckfs_file* file) {
  Attributes attributes{};
  const int error = with_node(file, [&](Call& call, Node& node) {
    if (const int failure = call.need(node, ARCKFS_READ)) return failure;
    const uint64_t token = node.token;
    const int failure = get_all_attributes(call, node, attributes);
    return call.client.still_holds(node, token) ? failure : kRetry;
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
    if (tries == kMostTries || now_ns(CLOCK_MONOTONIC) > deadline_ns) return -EBUSY;
    if (tries != 0 && !sink.start_over()) return -ECANCELED;
    if (tries == 1) deadline_ns = now_ns(CLOCK_MONOTONIC) + kPatienceNs;
    Reading reading(call, node, sink);
    const int result =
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

}  // namespace arckfs_internal::transfer
