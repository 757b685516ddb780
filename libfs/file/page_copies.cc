#include "libfs/file/page_copies.h"

namespace arckfs_internal::libfs {

template <typename Visit>
void PageCopies::for_each_original(PageIndex first, PageIndex end, Visit visit) const {
  const Pool& pool = pages_.scope_.call.pool;
  const auto visit_original = [&](PageNumber& pointer, int height) {
    const PageNumber page = load_once(pointer);
    if (pool.usable(page) && !pages_.is_added(page)) visit(pointer, page, height);
  };
  for_each_index_page(pool, pages_.inode(), first, end, visit_original);
  if (!pages_.node_.is_directory()) return;
  for_each_entry(pool, pages_.inode(), first, end, [&](PageIndex, arckfs_entry& entry) {
    visit_original(reinterpret_cast<PageNumber&>(entry.pages), 0);
    return true;
  });
}

void PageCopies::count_copies(PageIndex first, PageIndex end) {
  const size_t before = count_;
  for_each_original(first, end, [&](PageNumber&, PageNumber page, int height) {
    if (std::exchange(counted_[height], page) != page) ++count_;
  });
  if (count_ != before) ranges_.emplace_back(first, end);
}

void PageCopies::make_copies() {
  const WriteScope& scope = pages_.scope_;
  Pool& medium = scope.medium();
  const auto replace = [&](PageNumber& pointer, PageNumber original, int) {
    if (scope.evicted()) return;  // garbage can describe the whole pool
    const PageNumber copy = scope.pages().take().number;
    scope.call.client.added_under.at(copy) = kNoToken;  // it may have been added, and dropped
    medium.copy(&medium.at(copy), &medium.at(original), kPageBytes);
    medium.fence();  // the copy is whole before anything points to it
    Change::commit_one(medium, pointer, copy);
    pages_.note_added(copy);
    scope.call.note_unsettled_frees(pages_.token_, 1);
  };
  for (const auto& [first, end] : ranges_) for_each_original(first, end, replace);
  ranges_.clear();
  counted_ = {};
  count_ = 0;
}

}  // namespace arckfs_internal::libfs
