#include "libfs/file/pages.h"

namespace arckfs_internal::libfs {
namespace {

// The visitor that cuts a file's index at page `first`, and lists the pages that the file loses.
// It stores only to pages that stay. Pages that go are only read.
class Cut {
 public:
  Cut(const WriteScope& scope, PageIndex first)
      : scope_(scope), pool_(scope.medium()), freed_(scope.call.worker.dropped), first_(first) {}

  void entries(std::span<arckfs_entry> entry, PageIndex start) {
    const bool stays = page_stays(start);
    EntryStores stores(pool_);
    for (size_t i = std::max(first_, start) - start; i < entry.size(); ++i) {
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

  IndexPage* enter(const PageNumber& pointer, Subtree tree) const {
    IndexPage* const page = pool_.find<IndexPage>(load_once(pointer));
    if (page == nullptr || tree.first + span_of(tree.height) <= first_) return nullptr;
    if (scope_.evicted()) return nullptr;  // garbage can describe the whole pool
    return tree.depth == 0 || freed_.size() < pool_.end() ? page : nullptr;  // else the index loops
  }

  void leave(PageNumber& pointer, Subtree tree, const IndexPage& page) {
    if (page_stays(tree.first)) return;
    freed_.push_back(pool_.page_at(&page));
    const PageIndex parent = tree.depth == 0 ? 0 : tree.first - tree.number * span_of(tree.height);
    if (page_stays(parent)) pool_.store(pointer, kNoPage);
  }

  void xattrs(uint64_t& pointer) {
    if (load_once(pointer) == 0) return;
    ++homes;
    freed_.push_back(home_of(load_once(pointer)));
    pool_.store(pointer, 0);
  }

  uint32_t homes = 0;

 private:
  // Whether the page that describes the file from `start` on stays. For zero, that is the inode's.
  bool page_stays(PageIndex start) const { return start == 0 || start < first_; }

  const WriteScope& scope_;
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
  const Run found = run_at(medium, inode(), index);
  if (found.entries != nullptr) [[likely]]
    return found;
  const Run run = extend_index(medium, found, [&](PageNumber& pointer) {
    const PageNumber page = scope_.pages().take_index(medium);
    if (page == 0) return page;
    note_added(page);
    medium.fence();  // the page is zero before anything points to it
    medium.store(pointer, page);
    node_.has_subtrees = true;
    return page;
  });
  // Only an evicted client gets no page, and none of its stores reaches the pool.
  return run.entries != nullptr ? run : Run{inode().direct, 1, nullptr, 0};
}

void FilePages::remove_from(PageIndex first, bool and_xattrs) const {
  const bool may_have_subtrees = node_.has_subtrees || !is_for_new_file(token_);
  if (node_.data_pages == 0 && !may_have_subtrees && !node_.is_directory()) return;

  Cut cut(scope_, first);
  walk_index(scope_.medium(), inode(), cut, may_have_subtrees);
  if (and_xattrs) cut.xattrs(inode().xattrs);
  if (scope_.call.worker.dropped.empty()) return;
  scope_.medium().fence();  // nothing points to a page by the time that it is reused
  if (!node_.is_directory()) count_data_pages(-int64_t{cut.homes});
  release_dropped();
}

}  // namespace arckfs_internal::libfs
