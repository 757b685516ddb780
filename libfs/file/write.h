// Shadow-log writes. The data goes where no reader and no recovery would look: to lines that are
// not current, to pages that nothing points to, or past the end of the file. After a fence, the
// stores that make it visible are committed, all or none: usually there is just one.
//
// A mapped file has no shadows. What overwrites its bytes is itself among those stores.
#pragma once

#include "libfs/file/data.h"
#include "libfs/file/index_edit.h"
#include "libfs/file/transfer.h"

namespace arckfs_internal {

// For the part of a file at that offset. It is in hand.
inline PageCache::Page take_page(Call& call, uint64_t token, uint64_t offset) {
  PageCache::Page page{call.worker.pages.take_striped(offset / kPageBytes), true};
  if (page.number == 0) page = call.worker.pages.take();
  call.note_added(token, page.number);
  return page;
}

// Has copy(place, count) put new bytes [from, to) of a page in the lines that are not current.
// Returns the map that makes them so.
template <typename Copy>
uint64_t write_beside(Pool& pool, const DataPage& page, size_t from, size_t to, Copy copy) {
  const size_t first_line = from / kLineBytes;
  const size_t end_line = divide_up(to, kLineBytes);
  // These bytes share their lines with new ones, and are written back with them.
  const auto carry_over = [&](std::byte* current, std::byte* other, size_t begin, size_t end) {
    pool.put(other + begin, current + begin, end - begin);
  };
  page.for_each_stretch(first_line * kLineBytes, from, carry_over);
  page.for_each_stretch(to, end_line * kLineBytes, carry_over);
  page.for_each_stretch(from, to, [&](std::byte*, std::byte* other, size_t begin, size_t end) {
    copy(other + begin, end - begin);
  });
  const uint64_t lines = ~uint64_t{0} >> (ARCKFS_PAGE_LINES - (end_line - first_line));
  return page.map ^ (lines << first_line);
}

// One change to a file's data, under an announcement and the lock of its range. Changing the size
// or filling a hole needs the file's lock too. The steps are taken in the order given here; each
// that takes a range may be taken for several, of which no two touch the same page.
class Write {
 public:
  // The file is `size` bytes long, and will be `size_after`.
  Write(Call& call, Node& node, uint64_t token, uint64_t size, uint64_t size_after)
      : call_(call),
        pool_(call.pool),
        node_(node),
        inode_(call.client.inode_page(node)),
        token_(token),
        size_(size),
        size_after_(size_after),
        stores_(size != size_after ? 1 : 0) {}

  // False if the index is damaged, or if the range leaves some of the bytes of a lost page.
  bool survey(uint64_t from, uint64_t to) {
    const PageIndex last = (to - 1) / kPageBytes;
    const PageIndex first = from / kPageBytes;
    const size_t holes_before = holes_;
    for (PageIndex index = first; index <= last;) {
      const Run run = run_at(pool_, inode_, index);
      const PageIndex count = std::min(run.count, last + 1 - index);
      if (run.entries == nullptr) {
        if (run.damaged()) return false;
        holes_ += count;
        far_ += index + count - std::clamp(PageCache::kFirstStriped, index, index + count);
        index_pages_ += index_pages_missing(run, count);
      }
      for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
        const DataPage page(pool_, run.entries[i]);
        const uint64_t pages = load_once(run.entries[i].pages);
        if (pages == 0) {
          ++holes_;
          far_ += index + i >= PageCache::kFirstStriped ? 1 : 0;
        } else if (page.damaged() || (page.shadow == nullptr && shadow_of(pages) != 0)) {
          if (pages != ARCKFS_LOST_PAGE || !replaces(index + i, from, to)) return false;
          ++holes_;
          ++healed_;
        } else if (page.shadow == nullptr && !call_.is_mapped() &&
                   std::max(from, (index + i) * kPageBytes) < size_) {
          ++shadows_;
          far_ += index + i >= PageCache::kFirstStriped ? 1 : 0;
        }
      }
      index += count;
    }
    if (from < size_ || holes_ != holes_before) {
      stores_ += std::clamp(divide_up(size_, kPageBytes), first, last + 1) - first;
    }
    if (from < size_ && call_.is_mapped()) [[unlikely]] {
      const uint64_t bytes = std::min(to, size_ + kPageBytes) - from;
      expect_stores_in_place(bytes / kPageBytes + 2, bytes);
    }
    return true;
  }

  // For stores that the caller will add to the change itself.
  void expect_stores(size_t count) { stores_ += count; }
  // The same for calls of store_in_place(), with that many bytes in all.
  void expect_stores_in_place(size_t count, size_t bytes) {
    stores_ += Change::stores_for(count, bytes) * (call_.is_exposed() ? 2 : 1);
  }
  // Changes bytes of a mapped file, within one page. With `from` null, to zeros.
  void store_in_place(std::byte* to, const std::byte* from, size_t bytes) {
    Change& change = call_.worker.change;
    if (call_.is_exposed()) return change.replace(to, from, bytes);
    from != nullptr ? change.copy(to, from, bytes) : change.zero(to, bytes);
  }

  bool fills_holes() const { return holes_ != 0; }
  bool heals() const { return healed_ != 0; }
  // If not, the attempt must be made again.
  bool has_pages() const {
    return has(index_pages_ + shadows_ + holes_, far_, stores_,
               holes_ != 0 ? ARCKFS_TO_GROW : ARCKFS_TO_OVERWRITE);
  }
  // The same, for a caller that brings the data pages, and links each with two stores.
  bool has_pages_besides(size_t brought) const {
    return has(index_pages_, 0, 2 * brought + 1,
               index_pages_ != 0 ? ARCKFS_TO_GROW : ARCKFS_TO_OVERWRITE);
  }

  // Calls put(entry, start of its page, from, to) for each page of a range.
  template <typename Put>
  void for_each_page(uint64_t at, uint64_t end, Put put) {
    while (at < end) {
      const Run run = make_run(call_, node_, token_, at / kPageBytes);
      for (PageIndex i = 0; i < run.count && at < end; ++i) {
        const uint64_t start = at & -kPageBytes;
        const size_t to = std::min(end - start, kPageBytes);
        put(run.entries[i], start, at - start, to);
        at = start + to;
      }
    }
  }

  // The gaps that the change opens past the end have been zeroed. An entry that passed the survey
  // is damaged now only if this client has been evicted, and then nothing that it stores matters.
  // Those of the bytes that lie in `unchanged` were read from the file, and a mapping keeps its
  // own.
  void stage(Buffers& bytes, uint64_t offset, std::span<const std::byte> unchanged = {}) {
    unchanged_ = unchanged;
    if (Transfer::suits(call_.client, bytes.bytes)) [[unlikely]] {
      transfer_ = std::make_unique<Transfer>(call_.client, Transfer::kToPool);
    }
    for_each_page(offset, offset + bytes.bytes,
                  [&](arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
                    const uint64_t pages = load_once(entry.pages);
                    if (pages == 0 || pages == ARCKFS_LOST_PAGE) {
                      return fill_hole(bytes, entry, start, from, to);
                    }
                    if (start + from < size_) return overwrite(bytes, entry, start, from, to);
                    const DataPage page(pool_, entry);
                    if (page.damaged()) return;
                    page.for_each_stretch(
                        from, to, [&](std::byte* current, std::byte*, size_t begin, size_t end) {
                          copy_in(bytes, current + begin, end - begin);
                        });
                  });
    if (transfer_ != nullptr) [[unlikely]] {
      std::exchange(transfer_, nullptr)->finish();
    }
  }

  // Of the page that starts there, this much will be inside the file.
  size_t used_after(uint64_t start) const {
    return std::min(std::max(size_after_, start) - start, kPageBytes);
  }

  // Puts a page in a hole.
  void link(arckfs_entry& entry, uint64_t start, PageNumber page) {
    if (start < size_) {
      call_.worker.change.store(entry.pages, page);
    } else {
      entries_.put(entry, page);
    }
  }

  void commit() {
    call_.client.note_changed(node_);
    if (size_after_ != size_) call_.worker.change.store(inode_.head.size, size_after_);
    entries_.write_back();
    pool_.fence();  // a crash up to here leaves the file as it was
    touch(pool_, inode_.head, file_time_ns());
    call_.commit_change();
    if (holes_ != 0) call_.count_data_pages(node_, static_cast<int64_t>(holes_ - healed_));
  }

 private:
  // Whether the range covers all that the file will keep of that page.
  bool replaces(PageIndex index, uint64_t from, uint64_t to) const {
    const uint64_t start = index * kPageBytes;
    const uint64_t end = std::min({start + kPageBytes, size_, size_after_});
    return end <= start || (from <= start && end <= to);
  }

  bool has(size_t pages, size_t far, size_t stores, arckfs_grant_purpose purpose) const {
    return call_.has_pages(pages + Change::overflow_pages(stores), far, purpose) &&
           (stores <= 1 || call_.has_log());
  }

  void fill_hole(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
    const PageCache::Page page = take_page(call_, token_, start);
    std::byte* const memory = &pool_.at(page.number);
    if (!page.zero) {
      pool_.zero(memory, from);
      pool_.zero(memory + to, std::max(used_after(start), to) - to);
    }
    copy_in(bytes, memory + from, to - from);
    link(entry, start, page.number);
  }

  [[gnu::noinline]] void overwrite_in_place(Buffers& bytes, const DataPage& page, size_t from,
                                            size_t to) {
    std::array<std::byte, kPageBytes> gathered;
    size_t end = from;
    const auto log = [&] {
      if (!page.damaged()) store_in_place(page.home + from, &gathered[0] + from, end - from);
    };
    bytes.take(to - from, [&](const std::byte* piece, size_t count) {
      if (std::less{}(piece, unchanged_.data()) ||
          !std::less{}(piece, unchanged_.data() + unchanged_.size())) {
        return cpu::copy(&gathered[0] + std::exchange(end, end + count), piece, count);
      }
      log();
      from = end += count;
    });
    log();
  }

  void overwrite(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
    if (call_.is_mapped()) [[unlikely]] {
      return overwrite_in_place(bytes, {pool_, entry}, from, to);
    }
    if (const uint64_t pages = load_once(entry.pages); shadow_of(pages) == 0) {
      entries_.put(entry, join_halves(home_of(pages), take_page(call_, token_, start).number));
    }
    const DataPage page(pool_, entry);
    if (page.home == nullptr || page.shadow == nullptr) return;
    const auto copy = [&](std::byte* other, size_t count) { copy_in(bytes, other, count); };
    call_.worker.change.store(entry.map, write_beside(pool_, page, from, to, copy));
  }

  void copy_in(Buffers& bytes, std::byte* to, size_t count) {
    bytes.take(count, [&](const std::byte* piece, size_t length) {
      transfer_ == nullptr ? pool_.copy(to, piece, length) : transfer_->add(to, piece, length);
      to += length;
    });
  }

  Call& call_;
  Pool& pool_;
  Node& node_;
  arckfs_inode_page& inode_;
  EntryStores entries_{pool_};
  const uint64_t token_;
  const uint64_t size_;
  const uint64_t size_after_;
  size_t stores_;  // at most this many make the change visible
  size_t index_pages_ = 0;
  size_t shadows_ = 0;
  size_t holes_ = 0;
  size_t far_ = 0;     // of those two, how many may be striped
  size_t healed_ = 0;  // of the holes, how many are lost pages, which count as the file's already
  std::span<const std::byte> unchanged_;
  std::unique_ptr<Transfer> transfer_;  // while a large range is staged
};

// A file that is announced and locked.
struct Locked {
  uint64_t token;
  uint64_t size;
  bool frozen;
};

// Under the locks of with_file_locked().
int write_locked(Call& call, Node& node, const Locked& file, Buffers bytes, uint64_t offset);

// What a change does to the pages that a file has.
enum class Space {
  kWrites,
  kResizes,  // to `to`, and so needs the rest of the file locked too
  kPunches,
  kAllocates,
};

// A mapped file keeps the pages that are cut from it. The controller is told first, so that it can
// free them when the last mapping ends.
[[gnu::noinline]] int tell_of_cut(Call& call, Node& node, uint64_t token, uint64_t from,
                                  uint64_t to, Space space);

// Calls change(locked) with the file's lock, and that of the bytes from `from`, or from the end of
// the file if that is sooner, to `to`.
template <typename Change>
int with_file_locked(Call& call, Node& node, uint64_t from, uint64_t to, Space space,
                     Change change) {
  if (to > ARCKFS_MAX_FILE_BYTES) return -EFBIG;
  if (const int error = call.need(node, ARCKFS_WRITE)) return error;
  const uint64_t token = node.token;
  if (space != Space::kWrites && (call.client.lease_word(token) & ARCKFS_MAPPED) != 0) {
    if (const int error = tell_of_cut(call, node, token, from, to, space)) return error;
  }
  const Announcement announcement(call, token);
  if (!announcement) return kRetry;
  note_modification(call, node, token);

  const FileLock whole = call.file_lock(node);
  const std::lock_guard lock(whole);
  if (node.token != token) return kRetry;  // a file that is not open may have been destroyed
  const uint64_t size = load_once(call.client.inode_page(node).head.size);
  if (size > ARCKFS_MAX_FILE_BYTES) return -EIO;
  RangeLock range = call.range_lock(node, std::min(from, size),
                                    std::max(to, space == Space::kResizes ? size : 0) + 1);
  const std::lock_guard range_lock(range);
  if (call.has_lost_seat(token)) return kRetry;
  return change(Locked{token, size, announcement.frozen()});
}

}  // namespace arckfs_internal
