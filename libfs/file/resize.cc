// Truncation and preallocation. Each commits by storing the size.
#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {
namespace {

// Plans a page for each hole in [first, end), and the index pages that lead to them.
Outcome plan_holes(const FileScope& scope, Write& write, PageIndex first, PageIndex end) {
  size_t needed = end - first;
  size_t striped = end - std::clamp(PageSupply::kFirstStriped, first, end);
  for (PageIndex index = first; index < end;) {
    const Run run = run_at(scope.call.pool, scope.inode, index);
    const PageIndex count = std::min(run.count, end - index);
    if (run.damaged()) return fail(EIO);
    const size_t needed_before = needed;
    if (run.entries == nullptr) needed += index_pages_missing(run, count);
    for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
      if (load_once(run.entries[i].pages) == 0) continue;
      --needed;
      if (index + i >= PageSupply::kFirstStriped) --striped;
    }
    if (needed + count != needed_before) write.plan_entries(index, index + count);
    index += count;
  }
  write.plan_extra(needed, striped);
  return kDone;
}

// Durable after the next fence. A page of zeros reads as the hole did, so these need no log.
void fill_holes(const FileScope& scope, PageIndex first, PageIndex end) {
  const FilePages pages(scope);
  std::vector<std::pair<arckfs_entry*, PageNumber>> filled;
  for (PageIndex index = first; index < end; ++index) {
    arckfs_entry* entry = pages.make_run(index).entries;
    if (load_once(entry->pages) != 0) continue;
    const PageNumber striped = scope.pages().take_striped(index);
    filled.emplace_back(entry, striped != 0 ? striped : scope.pages().take_zeroed(scope.medium()));
    pages.note_added(filled.back().second);
  }
  scope.medium().fence();  // each page is zero before anything points to it
  EntryStores stores(scope.medium());
  for (const auto& [entry, page] : filled) stores.put(*entry, page);
  stores.write_back();
  pages.count_data_pages(std::ssize(filled));
}

}  // namespace

Outcome truncate_data(Call& call, Node& node, uint64_t size) {
  bool shrinks = false;
  TRY(with_file_locked(call, node, size, size, Space::kResizes, [&](auto& scope, uint64_t before) {
    Write write(scope, before, size);
    shrinks = size <= before;
    if (shrinks) write.plan_freeing();
    TRY(write.reserve());
    TRY(write.commit());
    if (shrinks) write.free_past_end();
    return kDone;
  }));
  return shrinks && call.is_evicted() ? finish_shrinking(call, node, size) : kDone;
}

// The verifier has zeroed what a mapped file keeps.
Outcome finish_shrinking(Call& call, Node& node, uint64_t size) {
  const Uninterruptible has_happened;
  const Outcome freed = call.run([&] {
    if (call.is_evicted()) return kRetry;
    return FileScope::within(call, node, [&](FileScope& scope) {
      TRY(scope.lock_file());
      TRY(scope.lock_range(size, ARCKFS_MAX_FILE_BYTES + 1));
      if (scope.size() == size && scope.policy() < ARCKFS_IN_PLACE) {
        Write write(scope, size, size);
        write.plan_freeing();
        TRY(write.reserve());
        write.free_past_end();
      }
      return scope.confirm();
    });
  });
  // The change has happened, so only the loss of the pool or of the change makes it fail.
  return freed == fail(EIO) || freed == fail(EUCLEAN) ? freed : kDone;
}

Outcome allocate_data(Call& call, Node& node, uint64_t from, uint64_t to, bool keep_size) {
  return with_file_locked(call, node, from, to, Space::kAllocates, [&](auto& scope, uint64_t size) {
    Write write(scope, size, keep_size ? size : std::max(size, to));
    TRY(plan_holes(scope, write, from / kPageBytes, divide_up(to, kPageBytes)));
    TRY(write.reserve());
    fill_holes(scope, from / kPageBytes, divide_up(to, kPageBytes));
    return write.commit();
  });
}

}  // namespace arckfs_internal::libfs
