#include "libfs/file/index_edit.h"

namespace arckfs_internal {
namespace {

// Clears what is cut off in pages that stay. Pages that go are only read.
class Cut {
 public:
  Cut(Call& call, PageIndex first) : pool_(call.pool), freed_(call.worker.scratch), first_(first) {
    freed_.clear();
  }

  void entries(arckfs_entry* entry, size_t count, PageIndex start, bool stays) {
    EntryStores stores(pool_);
    for (size_t i = std::max(first_, start) - start; i < count; ++i) {
      const uint64_t pages = load_once(entry[i].pages);
      if (pages == 0) continue;
      ++homes;
      freed_.push_back(home_of(pages));
      if (shadow_of(pages) != 0) freed_.push_back(shadow_of(pages));
      if (!stays) continue;
      pool_.put(entry[i].map, 0);  // first: a map without a shadow is invalid
      stores.put(entry[i], 0);
    }
    stores.write_back();
  }

  void subtree(uint32_t& pointer, int height, PageIndex start, bool stays) {
    const PageNumber page = load_once(pointer);
    if (!pool_.usable(page) || start + span_of(height) <= first_) return;
    const bool whole = start >= first_;
    if (height == 1) {
      entries(&pool_.at<arckfs_entry>(page), ARCKFS_LEAF_ENTRIES, start, !whole);
    } else {
      for (size_t i = 0; i < ARCKFS_BRANCH_ENTRIES && freed_.size() < pool_.end(); ++i) {
        subtree((&pool_.at<uint32_t>(page))[i], height - 1, start + i * span_of(height - 1),
                !whole);
      }
    }
    if (whole) freed_.push_back(page);
    if (whole && stays) pool_.store(pointer, 0);
  }

  void xattrs(uint64_t& pointer) {
    if (load_once(pointer) == 0) return;
    ++homes;
    freed_.push_back(load_once(pointer));
    pool_.store(pointer, 0);
  }

  uint32_t homes = 0;

 private:
  Pool& pool_;
  std::vector<PageNumber>& freed_;
  const PageIndex first_;
};

}  // namespace

size_t index_pages_missing(const Run& run, PageIndex count) {
  const PageIndex first = span_of(run.missing_height) - run.count;
  size_t pages = 0;
  for (int height = 1; height <= run.missing_height; ++height) {
    pages += (first + count - 1) / span_of(height) - first / span_of(height) + 1;
  }
  return pages;
}

Run make_run(Call& call, Node& node, uint64_t token, PageIndex index) {
  for (;;) {
    const Run run = run_at(call.pool, call.client.inode_page(node), index);
    if (run.entries != nullptr) return run;
    const PageNumber page = call.worker.pages.take_index();
    if (page == 0) return {call.client.inode_page(node).direct, 1, nullptr, 0};  // evicted
    call.note_added(token, page);
    call.pool.fence();  // the page is zero before anything points to it
    call.pool.store(*run.missing, page);
    node.has_subtrees = true;
  }
}

void cut_index(Call& call, Node& node, uint64_t token, PageIndex first, bool and_xattrs) {
  const bool may_have_subtrees = node.has_subtrees || (token & kNewFile) == 0;
  if (node.data_pages == 0 && !may_have_subtrees && !node.is_directory()) return;

  arckfs_inode_page& inode = call.client.inode_page(node);
  Cut cut(call, first);
  cut.entries(inode.direct, ARCKFS_DIRECT_ENTRIES, 0, true);
  if (and_xattrs) cut.xattrs(inode.xattrs);
  if (may_have_subtrees) {
    for_each_subtree([&](Subtree tree) {
      cut.subtree(inode.subtrees[tree.number], tree.height, tree.first, true);
      return true;
    });
  }
  if (call.worker.scratch.empty()) return;
  call.pool.fence();  // nothing points to a page by the time that it is reused
  if (!node.is_directory()) call.count_data_pages(node, -int64_t{cut.homes});
  // Backwards, so that they are reused in order.
  for (size_t i = call.worker.scratch.size(); i-- != 0;)
    call.release(token, call.worker.scratch[i]);
}

void cut_off(Call& call, Node& node, uint64_t token, uint64_t size, uint64_t before) {
  if (!call.is_mapped()) return cut_index(call, node, token, divide_up(size, kPageBytes));
  zero_gap(call, node, size, divide_up(before, kPageBytes) * kPageBytes);
  cpu::store_fence();  // other threads may not yet see what bypassed the cache
  for_each_entry(call.pool, call.client.inode_page(node), divide_up(size, kPageBytes),
                 divide_up(before, kPageBytes), [&](PageIndex, arckfs_entry& entry) {
                   if (load_once(entry.pages) != ARCKFS_LOST_PAGE) return true;
                   call.worker.change.store(entry.pages, 0);
                   call.commit_change();
                   call.count_data_pages(node, -1);
                   return true;
                 });
}

bool thaw(Call& call, Node& node, uint64_t token, uint64_t from, uint64_t to) {
  Pool& pool = call.pool;
  std::vector<std::pair<arckfs_entry*, PageNumber>> frozen;
  for_each_entry(pool, call.client.inode_page(node), from / kPageBytes,
                 from < to ? divide_up(to, kPageBytes) : 0, [&](PageIndex, arckfs_entry& entry) {
                   const uint64_t page = load_once(entry.pages);
                   if (pool.usable(page) && !call.is_added(token, page))
                     frozen.emplace_back(&entry, page);
                   return frozen.size() < pool.end();
                 });
  if (frozen.empty()) return true;
  if (!call.has_pages(frozen.size(), ARCKFS_TO_GROW)) return false;
  for (auto& [entry, page] : frozen) {
    const std::byte* const old = &pool.at(std::exchange(page, call.worker.pages.take().number));
    call.note_added(token, page);
    pool.copy(&pool.at(page), old, kPageBytes);
  }
  pool.fence();
  // The file reads the same with or without each of these. Its old pages stay until it is settled.
  for (const auto& [entry, page] : frozen) pool.store(entry->pages, page);
  pool.fence();  // another thread may now append to a copy
  call.await_commit(token, frozen.size());
  return true;
}

void zero_gap(Call& call, Node& node, uint64_t from, uint64_t to) {
  const auto zero = [&](PageIndex index, const arckfs_entry& entry) {
    const DataPage page(call.pool, entry);
    const uint64_t start = index * kPageBytes;
    if (page.damaged()) return true;
    page.for_each_stretch(std::max(from, start) - start, std::min(to - start, kPageBytes),
                          [&](std::byte* current, std::byte*, size_t begin, size_t end) {
                            call.pool.zero(current + begin, end - begin);
                          });
    return true;
  };
  for_each_entry(call.pool, call.client.inode_page(node), from / kPageBytes,
                 divide_up(to, kPageBytes), zero);
}

}  // namespace arckfs_internal
