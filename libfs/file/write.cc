// Shadow-log writes. The data goes where no reader and no recovery would look: to lines that are
// not current, to pages that nothing points to, or past the end of the file. After a fence, the
// stores that make it visible are committed, all or none: usually there is just one.
#include "libfs/client/probes.h"
#include "libfs/file/data.h"
#include "libfs/file/index_edit.h"

namespace arckfs_internal {
namespace {

constexpr int kNeedsNodeLock = kRetry - 1;

class Write {
 public:
  Write(Call& call, Node& node, uint64_t ticket, Buffers& from, uint64_t offset)
      : call_(call),
        pool_(call.pool),
        node_(node),
        inode_(call.client.inode_page(node)),
        ticket_(ticket),
        from_(from),
        offset_(offset),
        end_(offset + from.bytes),
        size_(load_once(inode_.head.size)) {}

  // The range is locked. Changing the size or filling a hole needs the node's lock too.
  int run(bool node_locked) {
    if (end_ > size_ && !node_locked) return kNeedsNodeLock;
    Needs needs;
    if (!survey(needs)) return -EIO;
    if (needs.holes != 0 && !node_locked) return kNeedsNodeLock;
    const size_t stores = needs.visible_pages + (end_ > size_ ? 1 : 0);
    if (!call_.has_pages(needs.pages + Change::overflow_pages(stores),
                         needs.holes != 0 ? ARCKFS_TO_GROW : ARCKFS_TO_OVERWRITE) ||
        (stores > 1 && !call_.has_log())) {
      return kRetry;
    }

    if (offset_ > size_) zero_gap(call_, node_, size_, offset_);
    for (uint64_t at = offset_; at < end_;) {
      const Run run = make_run(call_, node_, ticket_, at / kPageBytes);
      for (PageIndex i = 0; i < run.count && at < end_; ++i) at = write_page(run.entries[i], at);
    }
    if (end_ > size_) call_.worker.change.store(inode_.head.size, end_);
    pool_.fence();  // a crash up to here leaves the file as it was
    touch(pool_, inode_.head, file_time_ns());
    call_.commit_change();
    if (needs.holes != 0) node_.data_pages = node_.data_pages + needs.holes;
    return 0;
  }

 private:
  struct Needs {
    size_t pages = 0;
    size_t holes = 0;
    size_t visible_pages = 0;  // at most this many stores make the pages visible
  };

  bool survey(Needs& needs) const {
    const PageIndex last = (end_ - 1) / kPageBytes;
    const PageIndex first = offset_ / kPageBytes;
    needs.visible_pages = std::clamp(divide_up(size_, kPageBytes), first, last + 1) - first;
    for (PageIndex index = first; index <= last;) {
      const Run run = run_at(pool_, inode_, index);
      const PageIndex count = std::min(run.count, last + 1 - index);
      if (run.entries == nullptr) {
        if (run.damaged()) return false;
        needs.holes += count;
        needs.pages += index_pages_missing(run, count);
      }
      for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
        const DataPage page(pool_, run.entries[i]);
        const uint64_t pages = load_once(run.entries[i].pages);
        if (pages == 0) {
          ++needs.holes;
        } else if (page.damaged() || (page.shadow == nullptr && shadow_of(pages) != 0)) {
          return false;
        } else if (page.shadow == nullptr && std::max(offset_, (index + i) * kPageBytes) < size_) {
          ++needs.pages;
        }
      }
      index += count;
    }
    needs.pages += needs.holes;
    if (offset_ >= size_ && needs.holes == 0) needs.visible_pages = 0;
    return true;
  }

  // Returns where the next page starts, or the end. An entry that passed the survey is damaged now
  // only if this client has been evicted, and then nothing that it stores matters.
  uint64_t write_page(arckfs_entry& entry, uint64_t at) {
    const size_t from = at % kPageBytes;
    const uint64_t start = at - from;
    const size_t to = std::min(end_ - start, kPageBytes);
    if (load_once(entry.pages) == 0) {
      fill_hole(entry, from, to, std::min(std::max(size_, start) - start, kPageBytes));
    } else if (at < size_) {
      overwrite(entry, from, to);
    } else if (const DataPage page(pool_, entry); !page.damaged()) {
      page.for_each_stretch(from, to,
                            [&](std::byte* current, std::byte*, size_t begin, size_t end) {
                              copy_in(current + begin, end - begin);
                            });
    }
    return start + to;
  }

  // The page's first `visible` bytes are inside the file already, as zeros.
  void fill_hole(arckfs_entry& entry, size_t from, size_t to, size_t visible) {
    const PageCache::Page page = take_page();
    std::byte* const bytes = &pool_.at(page.number);
    if (!page.zero) {
      pool_.zero(bytes, from);
      pool_.zero(bytes + to, std::max(visible, to) - to);
    }
    copy_in(bytes + from, to - from);
    if (visible != 0) {
      call_.worker.change.store(entry.pages, page.number);
    } else {
      pool_.store(entry.pages, page.number);
    }
  }

  void overwrite(arckfs_entry& entry, size_t from, size_t to) {
    if (const uint64_t pages = load_once(entry.pages); shadow_of(pages) == 0) {
      pool_.store(entry.pages, join_halves(home_of(pages), take_page().number));
    }
    const DataPage page(pool_, entry);
    if (page.home == nullptr || page.shadow == nullptr) return;
    const size_t first_line = from / kLineBytes;
    const size_t end_line = divide_up(to, kLineBytes);
    // These bytes share their lines with new ones, and are written back with them.
    const auto carry_over = [&](std::byte* current, std::byte* other, size_t begin, size_t end) {
      pool_.put(other + begin, current + begin, end - begin);
    };
    page.for_each_stretch(first_line * kLineBytes, from, carry_over);
    page.for_each_stretch(to, end_line * kLineBytes, carry_over);
    page.for_each_stretch(from, to, [&](std::byte*, std::byte* other, size_t begin, size_t end) {
      copy_in(other + begin, end - begin);
    });
    const uint64_t lines = ~uint64_t{0} >> (ARCKFS_PAGE_LINES - (end_line - first_line));
    call_.worker.change.store(entry.map, page.map ^ (lines << first_line));
  }

  PageCache::Page take_page() {
    const PageCache::Page page = call_.worker.pages.take();
    call_.note_added(ticket_, page.number);
    return page;
  }

  void copy_in(std::byte* to, size_t bytes) {
    from_.take(bytes, [&](const std::byte* piece, size_t count) {
      pool_.copy(to, piece, count);
      to += count;
    });
  }

  Call& call_;
  Pool& pool_;
  Node& node_;
  arckfs_inode_page& inode_;
  const uint64_t ticket_;
  Buffers& from_;
  const uint64_t offset_;
  const uint64_t end_;
  const uint64_t size_;
};

}  // namespace

ssize_t write_data(Call& call, Node& node, Buffers from, WritePlace place) {
  if (const int error = call.need(node, ARCKFS_WRITE)) return error;
  const uint64_t ticket = node.ticket;
  const Announcement announcement(call, ticket);
  if (!announcement) return kRetry;
  note_modification(call, node, ticket);

  // Read under the lease, a shared offset moves atomically with the write.
  int64_t start = place.cursor != nullptr ? load_once(*place.cursor) : place.offset;
  uint64_t offset = start;
  const uint64_t& size = call.client.inode_page(node).head.size;
  const auto write = [&](uint64_t lock_from, bool node_locked) {
    if (offset > ARCKFS_MAX_FILE_BYTES - from.bytes) return -EFBIG;
    RangeLock range = call.client.range_lock(node, lock_from, offset + from.bytes);
    const std::lock_guard lock(range);
    return Write(call, node, ticket, from, offset).run(node_locked);
  };

  int error = kNeedsNodeLock;
  if (!place.append && offset + from.bytes <= load_once(size)) error = write(offset, false);
  if (error == kNeedsNodeLock) {
    const std::lock_guard lock(node.lock);
    if (place.append) offset = load_once(size);
    error = write(std::min(offset, load_once(size)), true);
  }
  if (error != 0) return error;
  if (place.cursor != nullptr) {  // a seek by another process meanwhile counts as the later
    __atomic_compare_exchange_n(place.cursor, &start, static_cast<int64_t>(offset + from.bytes),
                                false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  }
  probe::write(call.client, from.bytes);
  return static_cast<ssize_t>(from.bytes);
}

}  // namespace arckfs_internal
