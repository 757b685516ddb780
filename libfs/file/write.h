// One change to a file's data or size.
//
// New bytes go where no reader and no recovery would look: to lines that are not current, to pages
// that nothing points to, or past the end of the file. After a fence, the stores that make them
// visible are committed, all or none. Usually there is just one.
//
// The lease's data policy says how bytes that the file has already are replaced. Only Write asks.
//   ARCKFS_SHADOW        in the other copy of their lines
//   ARCKFS_COPY_FIRST    the same, once a page that a snapshot may have has been swapped for a copy
//   ARCKFS_IN_PLACE      among the committed stores, since the file is mapped
//   ARCKFS_EXPOSED       the same, and the log keeps the old bytes, since another client may store
#pragma once

#include "libfs/file/data.h"
#include "libfs/file/page_copies.h"
#include "libfs/file/transfer.h"

namespace arckfs_internal::libfs {

// ---- The steps that the fast paths share with Write. ----

[[gnu::noinline]] Outcome clear_new_files_set_id_bits(Call& call, Pool& medium, Node& node,
                                                      Token token);

// Starts a change to a file's data. The scope has no lock yet. An adopted file has lost its set-ID
// bits with its write lease; a new one has no lease of its own, and loses them here.
inline Outcome begin_data_change(const FileScope& scope) {
  if ((scope.node.mode & (S_ISUID | S_ISGID)) != 0 && is_for_new_file(scope.token)) [[unlikely]] {
    return clear_new_files_set_id_bits(scope.call, scope.medium(), scope.node, scope.token);
  }
  return kDone;
}

// Writes the bytes [from, to) of a shadowed page into the copies of their lines that are not
// current, by calling copy(where, count) for each stretch. Returns the map that would show them.
template <typename Copy>
uint64_t write_beside(Pool& medium, const DataPage& page, size_t from, size_t to, Copy copy) {
  const size_t first_line = from / kLineBytes;
  const size_t end_line = divide_up(to, kLineBytes);
  // The first and last line keep some old bytes. Those are only put: copy() writes the lines back.
  const auto carry_over = [&](std::byte* current, std::byte* other, size_t begin, size_t end) {
    medium.put(other + begin, current + begin, end - begin);
  };
  page.for_each_stretch(first_line * kLineBytes, from, carry_over);
  page.for_each_stretch(to, end_line * kLineBytes, carry_over);
  page.for_each_stretch(from, to, [&](std::byte*, std::byte* other, size_t begin, size_t end) {
    copy(other + begin, end - begin);
  });
  const uint64_t lines = ~uint64_t{0} >> (ARCKFS_PAGE_LINES - (end_line - first_line));
  return page.map ^ (lines << first_line);
}

// The one commit sequence: make what has been staged durable, set the times, and then call
// publish(), which commits the stores that show it.
template <typename Publish>
inline Outcome commit_data(const FileScope& scope, Publish publish) {
  scope.call.client.changes.note_changed(scope.node);
  const int64_t now = file_time_ns();
  scope.medium().fence();  // a crash up to here leaves the file as it was
  touch(scope.medium(), scope.inode.head, now);
  return publish();
}

// ---- The general path. ----

// The scope holds the lock of every range that is changed; and the file's, to change the size to
// fill a hole, or to copy an index page. The steps come in this order: plan each range, reserve,
// stage each range, commit. Ranges are given in ascending order, and no two touch the same page.
class Write {
 public:
  // The file is `size` bytes long, and will be `size_after`.
  Write(const FileScope& scope, uint64_t size, uint64_t size_after)
      : scope_(scope), size_(size), size_after_(size_after) {}

  // ---- Planning changes nothing that a reader could see; but under ARCKFS_COPY_FIRST it swaps
  // pages for copies, and gives kRetry if it lacks the pages for that. ----

  // Counts what stage() will need for the range. EIO if the index is damaged, or if the range
  // leaves some of the bytes of a page that was lost to poison.
  Outcome plan(uint64_t from, uint64_t to);
  // The same, for replace_page() on each page that the range touches. It must be the only range.
  Outcome plan_replacing(uint64_t from, uint64_t to);
  // The same, for the caller's own stores to the entries of the pages [first, end).
  void plan_entries(PageIndex first, PageIndex end) { copies_.plan(first, end); }
  // The same, for free_past_end().
  void plan_freeing();
  // The same, for that many calls of clear_page(), and pointers for clear_subtrees().
  void plan_clearing(size_t pages);
  // The same, for that many more stretches of `unchanged` bytes in the ranges.
  void plan_unchanged(size_t stretches) { plan_in_place(stretches, 0); }
  // The same, for pages that the caller will take itself, to grow the file with.
  void plan_extra(size_t pages, size_t striped) {
    extra_ += pages;
    striped_ += striped;
  }
  bool needs_file_lock() const { return holes_ != 0 || copies_.count() != 0; }
  // Whether it replaces a page that was lost to poison.
  bool heals() const { return healed_ != 0; }
  // False for a mapped file, whose pages must stay where they are.
  bool can_replace_pages() const { return !is_in_place(); }
  // Ends the planning. kRetry if the worker lacks pages. Otherwise no later step can fail. It
  // copies the index pages that must be copied, and zeroes what the new size will show between the
  // ranges.
  Outcome reserve();

  // ---- Staging ----

  // Stages a range. A batch fills the space between its pieces with the file's own bytes, from the
  // buffer `unchanged`. In a mapped file those are left out, or they might undo a mapping's store.
  void stage(Buffers& bytes, uint64_t offset, std::span<const std::byte> unchanged = {});
  // Calls put(entry, start of its page, from, to) for each page of a range, in place of stage().
  template <typename Put>
  void for_each_page(uint64_t at, uint64_t end, Put put) {
    while (at < end) {
      const Run run = pages_.make_run(at / kPageBytes);
      for (PageIndex i = 0; i < run.count && at < end; ++i) {
        const uint64_t start = at & -kPageBytes;
        const size_t to = std::min(end - start, kPageBytes);
        put(run.entries[i], start, at - start, to);
        at = start + to;
      }
    }
  }
  // Of the page that starts there, this much will be inside the file.
  size_t used_after(uint64_t start) const {
    return std::min(std::max(size_after_, start) - start, kPageBytes);
  }
  // Makes a granted page the file's page at `start`. It holds the new bytes [from, to), and gets
  // the rest here. Until the commit it is in no index, so it stays the caller's if that fails.
  void replace_page(arckfs_entry& entry, uint64_t start, size_t from, size_t to, PageNumber page);
  // Makes a page read as zeros: a hole, unless the file is mapped. kRetry as for commit().
  Outcome clear_page(arckfs_entry& entry);

  // Takes whole subtrees from a file that is not mapped. They have these pages, and that many
  // entries in use.
  void clear_subtrees(std::span<PageNumber* const> pointers, std::span<const PageNumber> pages,
                      size_t entries);

  // ---- Committing ----

  // Makes all that has been staged visible and durable at once. kRetry if an eviction came first.
  Outcome commit();
  // After that, gives up the pages past the new end. A crash before it leaves them to the file
  // until that is next truncated. A mapped file keeps them, and they read as zeros.
  void free_past_end();

 private:
  // Under ARCKFS_EXPOSED the log holds what is cleared, so a longer punch takes several commits.
  static constexpr size_t kMostClearedAtOnce = 64;

  bool is_in_place() const { return policy_ >= ARCKFS_IN_PLACE; }
  Outcome count_range(uint64_t from, uint64_t to);
  void plan_in_place(size_t stretches, size_t bytes);
  Outcome unshare(uint64_t from, uint64_t to) {
    return policy_ == ARCKFS_COPY_FIRST && from < to ? copy_old_pages(from, to) : kDone;
  }
  [[gnu::noinline]] Outcome copy_old_pages(uint64_t from, uint64_t to);
  [[gnu::noinline]] void zero(uint64_t from, uint64_t to);
  void complete_page(std::byte* page, uint64_t start, size_t from, size_t to);
  void fill_hole(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to);
  void overwrite(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to);
  [[gnu::noinline]] void overwrite_in_place(Buffers& bytes, const DataPage& page, size_t from,
                                            size_t to);
  void store_in_place(std::byte* to, const std::byte* from, size_t bytes);
  void copy_in(Buffers& bytes, std::byte* to, size_t count);

  const FileScope& scope_;
  Pool& medium_ = scope_.medium();
  Change& change_ = scope_.change();
  const arckfs_data_policy policy_ = scope_.policy();
  const FilePages pages_{scope_};
  PageCopies copies_{pages_};
  EntryStores entries_{medium_};
  const uint64_t size_;
  const uint64_t size_after_;
  uint64_t planned_end_ = size_;
  std::vector<std::pair<uint64_t, uint64_t>> gaps_;  // past the old end, before each range

  // What planning has counted.
  size_t stores_ = size_ != size_after_ ? 1 : 0;  // at most this many make the change visible
  size_t index_pages_ = 0;
  size_t extra_ = 0;
  size_t shadows_ = 0;
  size_t holes_ = 0;
  size_t striped_ = 0;  // of the shadows and holes, those that are far into the file
  size_t healed_ = 0;   // of the holes, those that are lost pages, which the file counts already
  bool replaces_pages_ = false;

  size_t cleared_ = 0;  // calls of clear_page() since the last commit
  size_t emptied_ = 0;  // of those, the ones that leave a hole
  std::span<const std::byte> unchanged_;
  std::unique_ptr<Transfer> transfer_;  // while a large range is staged
};

// Writes one range of a file that is `size` bytes long, in a scope that has the range's lock.
// kDeclined if that needs the file's lock, and the scope lacks it.
Outcome write_range(const FileScope& scope, uint64_t size, Buffers& bytes, uint64_t offset);

// Follows a change that has made the file `size` bytes long, and then been evicted. Frees the pages
// past the end, unless the size has moved again.
[[gnu::cold]] Outcome finish_shrinking(Call& call, Node& node, uint64_t size);

}  // namespace arckfs_internal::libfs
