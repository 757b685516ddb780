#include "libfs/file/write.h"

namespace arckfs_internal::libfs {

Outcome clear_new_files_set_id_bits(Call& call, Pool& medium, Node& node, Token token) {
  // The change is confined no longer. If the lease has gone, the file may have been adopted around
  // it already, and its mode is then fixed; so the call starts again.
  store_fenced(call.worker.shared.confined_to, 0);
  if (!call.client.leases.of(token)) return kRetry;
  const Guard lock(node.lock);
  const uint32_t mode = arckfs_mode_after_write(&call.caller.who(), node.mode, node.gid);
  if (mode == node.mode || node.token != token) return kDone;
  Change::commit_one(medium, call.client.inode_page(node).head.mode, mode);
  node.mode = mode;
  return kDone;
}

// ---- Planning ----

Outcome Write::plan(uint64_t from, uint64_t to) {
  TRY(unshare(std::min(from, planned_end_), to));
  return count_range(from, to);
}

// Pages that are replaced whole need no copy; those of the gap before them do, to be zeroed.
Outcome Write::plan_replacing(uint64_t from, uint64_t to) {
  TRY(unshare(planned_end_, from));
  TRY(count_range(from, to));
  replaces_pages_ = true;
  stores_ = 2 * (divide_up(to, kPageBytes) - from / kPageBytes) + 1;
  return kDone;
}

void Write::plan_freeing() {
  const PageIndex first = divide_up(size_after_, kPageBytes);
  if (!is_in_place()) return copies_.plan(first, first + 1);
  if (!pages_.copies_on_write()) return;
  for_each_entry(medium_, scope_.inode, first, divide_up(size_, kPageBytes),
                 [&](PageIndex index, arckfs_entry& entry) {
                   if (load_once(entry.pages) == ARCKFS_LOST_PAGE) copies_.plan(index, index + 1);
                   return !scope_.evicted();
                 });
}

void Write::plan_clearing(size_t pages) {
  if (policy_ == ARCKFS_EXPOSED) {
    pages = std::min(pages, kMostClearedAtOnce);
    plan_in_place(pages, pages * kPageBytes);
  }
  stores_ += 2 * pages;
}

// Makes room in the log for that many calls of store_in_place(), with that many bytes in all.
void Write::plan_in_place(size_t stretches, size_t bytes) {
  if (!is_in_place()) return;
  stores_ += Change::stores_for(stretches, bytes) * (policy_ == ARCKFS_EXPOSED ? 2 : 1);
}

// Counts the index pages, holes, shadows and committed stores that staging the range will take.
Outcome Write::count_range(uint64_t from, uint64_t to) {
  const PageIndex first = from / kPageBytes;
  const PageIndex end = divide_up(to, kPageBytes);
  const size_t holes_before = holes_;
  // A lost page can be written only if none of its old bytes would be left in the file.
  const auto covers_all_that_stays = [&](uint64_t start) {
    const uint64_t kept_end = std::min({start + kPageBytes, size_, size_after_});
    return kept_end <= start || (from <= start && kept_end <= to);
  };
  for (PageIndex index = first; index < end;) {
    const Run run = run_at(medium_, scope_.inode, index);
    const PageIndex count = std::min(run.count, end - index);
    if (run.entries == nullptr) {
      if (run.damaged()) return fail(EIO);
      holes_ += count;
      striped_ += index + count - std::clamp(PageSupply::kFirstStriped, index, index + count);
      index_pages_ += index_pages_missing(run, count);
    }
    for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
      const DataPage page(medium_, run.entries[i]);
      const uint64_t pages = load_once(run.entries[i].pages);
      const uint64_t start = (index + i) * kPageBytes;
      const size_t is_striped = index + i >= PageSupply::kFirstStriped ? 1 : 0;
      if (pages == 0) {
        ++holes_;
        striped_ += is_striped;
      } else if (page.damaged() || (page.shadow == nullptr && shadow_of(pages) != 0)) {
        if (pages != ARCKFS_LOST_PAGE || !covers_all_that_stays(start)) return fail(EIO);
        ++holes_;
        ++healed_;
      } else if (page.shadow == nullptr && !is_in_place() && std::max(from, start) < size_) {
        ++shadows_;
        striped_ += is_striped;
      }
    }
    index += count;
  }
  if (!is_in_place() || holes_ != holes_before) copies_.plan(first, end);
  // Each page inside the file may need a store to its entry. One past the end needs none.
  if (from < size_ || holes_ != holes_before) {
    stores_ += std::clamp(divide_up(size_, kPageBytes), first, end) - first;
  }
  if (from < size_ && is_in_place()) [[unlikely]] {
    const uint64_t bytes = std::min(to, size_ + kPageBytes) - from;
    plan_in_place(bytes / kPageBytes + 2, bytes);
  }
  if (from > planned_end_) gaps_.emplace_back(planned_end_, from);
  planned_end_ = std::max(planned_end_, to);
  return kDone;
}

Outcome Write::reserve() {
  // A snapshot must not see the zeros that a new size brings. A larger size zeroes the gap up to
  // it. After a smaller one, the verifier zeroes the rest of the last page.
  TRY(size_after_ < size_ ? unshare(size_after_, divide_up(size_after_, kPageBytes) * kPageBytes)
                          : unshare(planned_end_, size_after_));
  const size_t data_pages = replaces_pages_ ? 0 : shadows_ + holes_ + extra_;
  const bool grows = (replaces_pages_ ? index_pages_ : holes_ + extra_) != 0;
  TRY(scope_.need_pages(
      copies_.count() + index_pages_ + data_pages + Change::overflow_pages(stores_),
      replaces_pages_ ? 0 : striped_, grows ? ARCKFS_TO_GROW : ARCKFS_TO_OVERWRITE));
  if (stores_ > 1) TRY(scope_.need_log());
  copies_.make();
  // Before any staging, which may carry the bytes after a range over to the other copy of a line.
  for (const auto& [from, to] : gaps_) zero(from, to);
  if (size_after_ > planned_end_) zero(planned_end_, size_after_);
  return kDone;
}

// Swaps each page of [from, to) that a snapshot may have for a copy. The file reads the same with
// or without each swap, so they need no log. The old pages stay until the file is settled.
Outcome Write::copy_old_pages(uint64_t from, uint64_t to) {
  std::vector<std::pair<PageIndex, PageNumber>> swaps;
  PageCopies index_pages(pages_);
  for_each_entry(medium_, scope_.inode, from / kPageBytes, divide_up(to, kPageBytes),
                 [&](PageIndex index, arckfs_entry& entry) {
                   const uint64_t page = load_once(entry.pages);
                   if (medium_.usable(page) && !pages_.is_added(PageNumber(page))) {
                     swaps.emplace_back(index, home_of(page));
                     index_pages.plan(index, index + 1);
                   }
                   return swaps.size() < medium_.end();
                 });
  if (swaps.empty()) return kDone;
  if (index_pages.count() != 0 && !scope_.has_file_lock()) return kDeclined;
  TRY(scope_.need_pages(swaps.size() + index_pages.count()));
  index_pages.make();
  for (auto& [index, page] : swaps) {
    const std::byte* const old = &medium_.at(std::exchange(page, scope_.pages().take().number));
    pages_.note_added(page);
    medium_.copy(&medium_.at(page), old, kPageBytes);
  }
  medium_.fence();  // each copy is whole before anything points to it
  for (const auto& [index, page] : swaps)
    medium_.store(pages_.make_run(index).entries->pages, page);
  medium_.fence();  // another thread may now append to a copy
  scope_.call.note_unsettled_frees(scope_.token, swaps.size());
  return kDone;
}

// ---- Staging ----

// Zeroes, as of the next fence, what pages the file has in [from, to), which lies past its end.
void Write::zero(uint64_t from, uint64_t to) {
  const auto zero_page = [&](PageIndex index, const arckfs_entry& entry) {
    const DataPage page(medium_, entry);
    const uint64_t start = index * kPageBytes;
    if (page.damaged()) return true;
    page.for_each_stretch(std::max(from, start) - start, std::min(to - start, kPageBytes),
                          [&](std::byte* current, std::byte*, size_t begin, size_t end) {
                            medium_.zero(current + begin, end - begin);
                          });
    return !scope_.evicted();  // garbage can describe terabytes
  };
  for_each_entry(medium_, scope_.inode, from / kPageBytes, divide_up(to, kPageBytes), zero_page);
}

// An entry that was planned for is damaged now only if this client has been evicted, and then
// nothing that it stores matters.
void Write::stage(Buffers& bytes, uint64_t offset, std::span<const std::byte> unchanged) {
  unchanged_ = unchanged;
  if (Transfer::suits(scope_.call.client, bytes.bytes)) [[unlikely]] {
    transfer_ = std::make_unique<Transfer>(scope_.call.client, &medium_);
  }
  const auto put = [&](arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
    const uint64_t pages = load_once(entry.pages);
    if (pages == 0 || pages == ARCKFS_LOST_PAGE) return fill_hole(bytes, entry, start, from, to);
    if (start + from < size_) return overwrite(bytes, entry, start, from, to);
    // Past the end of the file nobody looks, so these go straight to the current lines.
    const DataPage page(medium_, entry);
    if (page.damaged()) return;
    page.for_each_stretch(from, to, [&](std::byte* current, std::byte*, size_t begin, size_t end) {
      copy_in(bytes, current + begin, end - begin);
    });
  };
  for_each_page(offset, offset + bytes.bytes, put);
  if (transfer_ != nullptr) [[unlikely]] {
    std::exchange(transfer_, nullptr)->finish();
  }
}

void Write::fill_hole(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
  const PageSupply::Page page = pages_.take(start);
  std::byte* const memory = &medium_.at(page.number);
  if (!page.zero) {
    medium_.zero(memory, from);
    medium_.zero(memory + to, std::max(used_after(start), to) - to);
  }
  copy_in(bytes, memory + from, to - from);
  // Past the end of the file, the new size is what shows it.
  start < size_ ? change_.store(entry.pages, page.number) : entries_.put(entry, page.number);
}

// The shadow is linked before the commit. With its map all zeros, it shows nothing until then.
void Write::overwrite(Buffers& bytes, arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
  if (is_in_place()) [[unlikely]] {
    return overwrite_in_place(bytes, {medium_, entry}, from, to);
  }
  if (const uint64_t pages = load_once(entry.pages); shadow_of(pages) == 0) {
    entries_.put(entry, join_halves(home_of(pages), pages_.take(start).number));
  }
  const DataPage page(medium_, entry);
  if (page.home == nullptr || page.shadow == nullptr) return;
  const auto copy = [&](std::byte* other, size_t count) { copy_in(bytes, other, count); };
  change_.store(entry.map, write_beside(medium_, page, from, to, copy));
}

void Write::overwrite_in_place(Buffers& bytes, const DataPage& page, size_t from, size_t to) {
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

// Adds bytes within one page to the committed stores. With `from` null, they are zeros.
void Write::store_in_place(std::byte* to, const std::byte* from, size_t bytes) {
  if (policy_ == ARCKFS_EXPOSED) return change_.replace(to, from, bytes);
  from != nullptr ? change_.copy(to, from, bytes) : change_.zero(to, bytes);
}

void Write::copy_in(Buffers& bytes, std::byte* to, size_t count) {
  bytes.take(count, [&](const std::byte* piece, size_t length) {
    transfer_ == nullptr ? medium_.copy(to, piece, length) : transfer_->add(to, piece, length);
    to += length;
  });
}

// Copies into `page` what the file holds in the bytes [from, to) of its page at `start`.
void Write::complete_page(std::byte* page, uint64_t start, size_t from, size_t to) {
  if (from >= to) return;
  std::array<std::byte, kPageBytes> old;
  const iovec part{old.data(), to - from};
  std::fill_n(old.begin(), to - from, std::byte{0});
  copy_out(medium_, scope_.inode, {&part, to - from}, start + from, std::min(start + to, size_));
  medium_.copy(page + from, old.data(), to - from);
}

// A home page that the checkpoint names could not be reused yet. So it stays, and the new page
// becomes its shadow, with every line current; the next patch can reuse that one at once.
void Write::replace_page(arckfs_entry& entry, uint64_t start, size_t from, size_t to,
                         PageNumber page) {
  complete_page(&medium_.at(page), start, 0, from);
  complete_page(&medium_.at(page), start, to, used_after(start));
  const uint64_t before = load_once(entry.pages);
  pages_.note_added(page);
  if (before == 0) return change_.store(entry.pages, page);
  const bool keeps_home =
      before != ARCKFS_LOST_PAGE && policy_ == ARCKFS_SHADOW && !pages_.is_added(home_of(before));
  const uint64_t map = keeps_home ? ~uint64_t{0} : 0;
  change_.store(entry.pages, keeps_home ? join_halves(home_of(before), page) : uint64_t{page});
  if (load_once(entry.map) != map) change_.store(entry.map, map);
  if (!keeps_home) pages_.drop(home_of(before));
  if (shadow_of(before) != 0) pages_.drop(shadow_of(before));
}

Outcome Write::clear_page(arckfs_entry& entry) {
  if (policy_ == ARCKFS_EXPOSED && cleared_ == kMostClearedAtOnce) TRY(commit());
  ++cleared_;
  const uint64_t pages = load_once(entry.pages);
  if (is_in_place() && pages != ARCKFS_LOST_PAGE) {
    const DataPage page(medium_, entry);
    if (!page.damaged()) store_in_place(page.home, nullptr, kPageBytes);
    return kDone;
  }
  ++emptied_;
  pages_.drop(home_of(pages));
  if (shadow_of(pages) != 0) pages_.drop(shadow_of(pages));
  if (load_once(entry.map) != 0) change_.store(entry.map, 0);
  change_.store(entry.pages, 0);
  return kDone;
}

void Write::clear_subtrees(std::span<PageNumber* const> pointers, std::span<const PageNumber> pages,
                           size_t entries) {
  for (PageNumber* const pointer : pointers) change_.zero(pointer, sizeof *pointer);
  for (const PageNumber page : pages) pages_.drop(page);
  emptied_ += entries;
}

// ---- Committing ----

Outcome Write::commit() {
  if (size_after_ != size_) change_.store(scope_.inode.head.size, size_after_);
  entries_.write_back();
  TRY(commit_data(scope_, [&] { return scope_.commit(); }));
  if (const auto gained = static_cast<int64_t>(holes_ - healed_ - emptied_)) {
    pages_.count_data_pages(gained);
  }
  holes_ = healed_ = emptied_ = cleared_ = 0;
  if (!scope_.call.worker.dropped.empty()) pages_.release_dropped();
  return kDone;
}

void Write::free_past_end() {
  const PageIndex first = divide_up(size_after_, kPageBytes);
  const PageIndex end = divide_up(size_, kPageBytes);
  if (!is_in_place()) return pages_.remove_from(first);
  zero(size_after_, end * kPageBytes);
  cpu::store_fence();  // other threads may not yet see what bypassed the cache
  // A lost page has no bytes to zero, and becomes a hole.
  for_each_entry(medium_, scope_.inode, first, end, [&](PageIndex, arckfs_entry& entry) {
    if (load_once(entry.pages) != ARCKFS_LOST_PAGE) return true;
    Change::commit_one(medium_, entry.pages, 0);
    pages_.count_data_pages(-1);
    return true;
  });
}

}  // namespace arckfs_internal::libfs
