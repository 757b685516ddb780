#include "libfs/file/pages.h"

namespace arckfs_internal {
namespace {

// Clears what is cut off in pages that stay. Pages that go are only read.
class Cut {
 public:
  Cut(const WriteScope& scope, PageIndex first)
      : pool_(scope.medium()), freed_(scope.call.worker.dropped), first_(first) {}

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

void FilePages::release_dropped() const {
  Call& call = scope_.call;
  // Backwards, so that they are reused in order.
  for (std::vector<PageNumber>& dropped = call.worker.dropped; !dropped.empty();
       dropped.pop_back()) {
    const PageNumber page = dropped.back();
    if (!call.pool.usable(page)) continue;
    is_added(page) ? scope_.pages().give_back(page) : call.note_unsettled_frees(token_, 1);
  }
}

Run FilePages::make_run(PageIndex index) const {
  Pool& medium = scope_.medium();
  for (;;) {
    const Run run = run_at(medium, inode(), index);
    if (run.entries != nullptr) return run;
    const PageNumber page = scope_.pages().take_index(medium);
    if (page == 0) return {inode().direct, 1, nullptr, 0};  // evicted
    note_added(page);
    medium.fence();  // the page is zero before anything points to it
    medium.store(*run.missing, page);
    node_.has_subtrees = true;
  }
}

void FilePages::cut(PageIndex first, bool and_xattrs) const {
  const bool may_have_subtrees = node_.has_subtrees || !is_for_new_file(token_);
  if (node_.data_pages == 0 && !may_have_subtrees && !node_.is_directory()) return;

  Cut cut(scope_, first);
  cut.entries(inode().direct, ARCKFS_DIRECT_ENTRIES, 0, true);
  if (and_xattrs) cut.xattrs(inode().xattrs);
  if (may_have_subtrees) {
    for_each_subtree([&](Subtree tree) {
      cut.subtree(inode().subtrees[tree.number], tree.height, tree.first, true);
      return true;
    });
  }
  if (scope_.call.worker.dropped.empty()) return;
  scope_.medium().fence();  // nothing points to a page by the time that it is reused
  if (!node_.is_directory()) count_data_pages(-int64_t{cut.homes});
  release_dropped();
}

}  // namespace arckfs_internal
