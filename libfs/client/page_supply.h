// One worker's share of the client's granted pages. They are usable only in a WriteScope.
#pragma once

#include <atomic>
#include <deque>
#include <utility>
#include <vector>

#include "corestate/base/mutex.h"
#include "corestate/views/pool.h"
#include "libfs/client/lease.h"

namespace arckfs_internal::libfs {

// Where workers that free more than they use leave pages for the others.
struct PageDepot {
  Mutex mutex;
  std::atomic<Serial> grant{};
  std::vector<PageNumber> pages ABSL_GUARDED_BY(mutex);
  std::atomic<size_t> count = 0;
};

class PageSupply {
 public:
  PageSupply(const Pool& pool, PageDepot& depot, Leases leases)
      : pool_(pool), depot_(depot), leases_(leases) {}

  // Forgets everything if the controller has taken back the grant that it came from.
  void belong_to(Serial grant) {
    if (grant != grant_.load(std::memory_order_relaxed)) [[unlikely]] {
      reset(grant);
    }
  }
  // These two may be called by any thread.
  Serial grant() const { return grant_.load(std::memory_order_relaxed); }
  size_t count() const { return count_.load(std::memory_order_relaxed); }

  void add(arckfs_extent extent);
  // Pages for the far parts of large files, which count() leaves out. They are taken in order.
  size_t striped_count() const { return striped_count_; }
  void add_striped(arckfs_extent extent);
  // Tries to reach `need` pages without asking the controller.
  void draw_from_depot(size_t need);
  // Grants grow with use.
  uint32_t next_want() { return std::exchange(want_, std::min(want_ * 4, kMostWanted)); }

  // A change makes sure of its pages first. Only one that has been evicted, and so reads garbage,
  // can run out; it gets page 0, which to it is scratch like every other.
  struct Page {
    PageNumber number;
    bool zero;
  };
  Page take();
  // A striped page, which is zero, if the file's page is far enough in and there is one.
  PageNumber take_striped(PageIndex index) {
    return striped_count_ != 0 && index >= kFirstStriped ? pop_striped() : kNoPage;
  }
  static constexpr PageIndex kFirstStriped = ARCKFS_STRIPE_PAGES;
  // These two are zero after the next fence; the second but for its first line.
  PageNumber take_zeroed(Pool& medium);
  PageNumber take_inode(Pool& medium);
  // As take_zeroed(), but from where it does not break up the data that is written around it.
  PageNumber take_index(Pool& medium);
  // The first of that many adjacent pages, or zero. It looks among kRunSearch times as many.
  static constexpr size_t kRunSearch = 8;
  PageNumber take_run(size_t count);

  // Nothing durable points to the page any more.
  void give_back(PageNumber page) { keep(used_, page); }
  // The same for an inode page whose index has been durably cleared.
  void give_back_inode(PageNumber page) { keep(inodes_, page); }

  PageNumber log = kNoPage;  // this worker's redo log

 private:
  static constexpr uint32_t kFirstWanted = 16;
  static constexpr uint32_t kMostWanted = 4096;

  [[gnu::noinline]] void reset(Serial grant);
  void keep(std::vector<PageNumber>& list, PageNumber page);
  PageNumber pop(std::vector<PageNumber>& list);
  PageNumber pop_fresh();
  PageNumber pop_striped();
  PageNumber run_out() const;
  void add_to_count(int64_t pages) { count_.store(count() + pages, std::memory_order_relaxed); }

  const Pool& pool_;
  PageDepot& depot_;
  const Leases leases_;
  std::atomic<Serial> grant_{};
  std::atomic<size_t> count_ = 0;
  uint32_t want_ = kFirstWanted;
  std::vector<arckfs_extent> fresh_;  // zero, as granted
  std::vector<PageNumber> used_;
  std::vector<PageNumber> inodes_;
  std::deque<arckfs_extent> striped_;
  size_t striped_count_ = 0;
};

}  // namespace arckfs_internal::libfs
