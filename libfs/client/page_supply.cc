#include "libfs/client/page_supply.h"

#include <algorithm>

#include "corestate/base/result.h"

namespace arckfs_internal::libfs {
namespace {

constexpr size_t kDepotBatch = 8192;

}  // namespace

void PageSupply::reset(Serial grant) {
  fresh_.clear();
  used_.clear();
  inodes_.clear();
  striped_.clear();
  striped_count_ = 0;
  log = kNoPage;
  want_ = kFirstWanted;
  count_.store(0, std::memory_order_relaxed);
  grant_.store(grant, std::memory_order_relaxed);
}

void PageSupply::add(arckfs_extent extent) {
  if (!fresh_.empty() && fresh_.back().first + fresh_.back().count == extent.first) {
    fresh_.back().count += extent.count;
  } else {
    fresh_.push_back(extent);
  }
  add_to_count(extent.count);
}

void PageSupply::add_striped(arckfs_extent extent) {
  striped_.push_back(extent);
  striped_count_ += extent.count;
}

PageNumber PageSupply::pop_striped() {
  const PageNumber page{striped_.front().first++};
  if (--striped_.front().count == 0) striped_.pop_front();
  --striped_count_;
  return page;
}

// A call whose stores are lost may ask for more pages than it counted on.
PageNumber PageSupply::run_out() const {
  ARCKFS_CHECK(leases_.evicted_since(grant()) || pool_.failed());
  return kNoPage;
}

PageNumber PageSupply::pop(std::vector<PageNumber>& list) {
  if (list.empty()) return run_out();
  const PageNumber page = list.back();
  list.pop_back();
  add_to_count(-1);
  return page;
}

PageNumber PageSupply::pop_fresh() {
  arckfs_extent& extent = fresh_.back();
  const PageNumber page{extent.first++};
  if (--extent.count == 0) fresh_.pop_back();
  add_to_count(-1);
  return page;
}

PageSupply::Page PageSupply::take() {
  if (!used_.empty()) return {pop(used_), false};
  if (!fresh_.empty()) return {pop_fresh(), true};
  return {pop(inodes_), false};
}

PageNumber PageSupply::take_zeroed(Pool& medium) {
  if (!fresh_.empty()) return pop_fresh();
  const size_t dirty_bytes = inodes_.empty() ? kPageBytes : kLineBytes;
  const PageNumber page = pop(inodes_.empty() ? used_ : inodes_);
  medium.zero(&pool_.at(page), dirty_bytes);
  return page;
}

PageNumber PageSupply::take_inode(Pool& medium) {
  return inodes_.empty() ? take_zeroed(medium) : pop(inodes_);
}

PageNumber PageSupply::take_index(Pool& medium) {
  if (fresh_.empty()) return take_zeroed(medium);
  const PageNumber page{fresh_.front().first + --fresh_.front().count};
  if (fresh_.front().count == 0) fresh_.erase(fresh_.begin());
  add_to_count(-1);
  return page;
}

// Used pages are taken from the back, so a run of them lies in falling order.
PageNumber PageSupply::take_run(size_t count) {
  const size_t stop = used_.size() - std::min(used_.size(), kRunSearch * count);
  for (size_t at = used_.size(), length = 0; at-- > stop;) {
    length = length != 0 && used_[at] == used_[at + 1] + 1 ? length + 1 : 1;
    if (length < count) continue;
    const auto run = used_.begin() + static_cast<ptrdiff_t>(at);
    const auto first = PageNumber(*run - (count - 1));
    used_.erase(run, run + static_cast<ptrdiff_t>(count));
    add_to_count(-static_cast<int64_t>(count));
    return first;
  }
  const auto extent =
      std::ranges::find_if(fresh_, [&](arckfs_extent e) { return e.count >= count; });
  if (extent == fresh_.end()) return kNoPage;
  const PageNumber first{std::exchange(extent->first, extent->first + count)};
  if ((extent->count -= count) == 0) fresh_.erase(extent);
  add_to_count(-static_cast<int64_t>(count));
  return first;
}

void PageSupply::keep(std::vector<PageNumber>& list, PageNumber page) {
  list.push_back(page);
  add_to_count(1);
  if (list.size() < 16 * kDepotBatch) return;

  const Guard lock(depot_.mutex);
  if (depot_.grant.exchange(grant()) != grant()) depot_.pages.clear();
  for (size_t i = 0; i < kDepotBatch; ++i) depot_.pages.push_back(pop(list));
  depot_.count = depot_.pages.size();
}

void PageSupply::draw_from_depot(size_t need) {
  if (depot_.count == 0) return;
  const Guard lock(depot_.mutex);
  if (depot_.grant < grant()) depot_.pages.clear();
  while (depot_.grant == grant() && !depot_.pages.empty() && count() < need + kDepotBatch) {
    used_.push_back(depot_.pages.back());
    depot_.pages.pop_back();
    add_to_count(1);
  }
  depot_.count = depot_.pages.size();
}

}  // namespace arckfs_internal::libfs
