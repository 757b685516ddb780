// Readies a file for mapping: gives its holes pages, takes its data out of snapshots, and gathers
// scattered pages into long runs, each of which the program can map in one piece. Afterwards,
// frees the pages that were cut from it meanwhile.
//
// Each leaf is a verdict of its own, and none changes what the file reads as.
#include "verifier/ops/verifier.h"

namespace arckfs_internal::verifier {
namespace {

constexpr size_t kMostRunsInLeaf = 4;

class Arrangement {
 public:
  Arrangement(Ledger& ledger, const arckfs_map_order& order)
      : ledger_(ledger),
        pool_(ledger.pool()),
        tables_(ledger.tables()),
        order_(order),
        inode_(pool_.inode_page(InodeNumber{order.inode})),
        record_(tables_.inodes[order.inode]),
        room_(order.room) {}

  // Copies whatever a snapshot has of the file, and then readies the ordered range.
  int carry_out() {
    if (order_.snapshots.count != 0) {
      if (const int error = arrange(0, kMaxFilePages, Move::kInSnapshot, false)) return error;
      if (const int error = unshare_xattrs()) return error;
    }
    const PageIndex size = divide_up(inode_.head.size, kPageBytes);
    const PageIndex end =
        std::min({PageIndex{order_.pages.first} + order_.pages.count, size, kMaxFilePages});
    return arrange(order_.pages.first, end, order_.may_move ? Move::kScattered : Move::kNone,
                   order_.fill_holes);
  }

  // Records that stores through a mapping may be in the cache alone. `changed` moves the times.
  void note_writable(bool changed) {
    verdict_.store(record_.mode, order_.mode);
    verdict_.store(record_.unflushed, 1);
    const int64_t now = file_time_ns();
    if (changed) verdict_.store(inode_.head.mtime_ns, now);
    if (changed || order_.mode != record_.mode) verdict_.store(inode_.head.ctime_ns, now);
    verdict_.commit();
  }

  // Frees the ordered pages that lie past the file's end; and if ordered, those that hold only
  // zeros.
  void trim() {
    const PageIndex size = divide_up(inode_.head.size, kPageBytes);
    const PageIndex end =
        std::min(PageIndex{order_.pages.first} + order_.pages.count, kMaxFilePages);
    uint32_t freed = 0;
    const auto commit = [&] {
      verdict_.store(record_.data_pages, record_.data_pages - std::exchange(freed, 0));
      verdict_.commit();
    };
    const auto trim_entry = [&](PageIndex index, arckfs_entry& entry) {
      const uint64_t page = entry.pages;
      if (shadow_of(page) != 0 || !is_index(pool_.page_at(&entry)) ||
          !arckfs_owns(&tables_, order_.inode, ARCKFS_DATA, page) ||
          (index < size &&
           !(order_.and_zeros && is_all_zero(&pool_.at(home_of(page)), kPageBytes)))) {
        return true;
      }
      verdict_.store(entry.pages, 0);
      lose(PageNumber(page), is_in_snapshot(PageNumber(page)));
      if (++freed == ARCKFS_LEAF_ENTRIES) commit();
      return true;
    };
    for_each_entry(pool_, inode_, order_.pages.first, end, trim_entry);
    commit();
  }

 private:
  // Which of the pages that the file has already are copied to new ones.
  enum class Move { kNone, kScattered, kInSnapshot };

  bool is_in_snapshot(PageNumber page) const {
    return page != 0 && page - order_.snapshots.first < order_.snapshots.count;
  }

  // Copies the page of extended attributes out of a snapshot. Only a hostile reader lists that
  // page, but a writable mapping can reach it.
  int unshare_xattrs() {
    const auto old = PageNumber(inode_.xattrs);
    if (!is_in_snapshot(old) || !arckfs_owns(&tables_, order_.inode, ARCKFS_DATA, old)) return 0;
    if (!spend(1) || !ledger_.reserve(1)) return -ENOSPC;
    const PageNumber page = verdict_.take_free_page();
    substitute(page, old, true);
    verdict_.store(inode_.xattrs, page);
    verdict_.commit();
    return 0;
  }

  // Gives the file `page` instead of `old`, if there is one, with the same contents.
  void substitute(PageNumber page, PageNumber old, bool in_snapshot) {
    verdict_.own(page, ARCKFS_DATA, order_.inode);
    if (old == 0) return;
    verdict_.copy(page, old);
    lose(old, in_snapshot);
  }

  void lose(PageNumber page, bool in_snapshot) {
    in_snapshot ? verdict_.own(page, ARCKFS_RETIRED, order_.inode) : verdict_.free(page);
  }

  // Arranges the file's pages in [index, end). With `fill`, holes get pages, and the index grows.
  int arrange(PageIndex index, PageIndex end, Move move, bool fill) {
    const auto add_index_page = [&](const PageNumber& pointer) {
      return spend(1) && ledger_.reserve(1)
                 ? verdict_.commit_index_page(InodeNumber{order_.inode}, pointer)
                 : kNoPage;
    };
    while (index < end) {
      Run run = run_at(pool_, inode_, index);
      const void* described_in =
          run.entries != nullptr ? static_cast<void*>(run.entries) : run.missing;
      if (run.damaged() || !is_index(pool_.page_at(described_in))) return -EIO;
      if (fill) run = extend_index(pool_, run, add_index_page);
      if (fill && run.entries == nullptr) return -ENOSPC;
      const PageIndex count = std::min(run.count, end - index);
      if (run.entries != nullptr) {
        if (const int error = arrange_leaf({run.entries, count}, move, fill)) return error;
      }
      index += count;
    }
    return 0;
  }

  bool is_index(PageNumber page) const {
    return page == order_.inode || arckfs_owns(&tables_, order_.inode, ARCKFS_INDEX, page);
  }

  // Takes that many pages from the order's allowance. False if it has too few.
  bool spend(uint32_t pages) {
    if (pages > room_) return false;
    room_ -= pages;
    return true;
  }

  // Gives new pages, adjacent if it can, to the entries that move or are filled, in one verdict.
  int arrange_leaf(std::span<const arckfs_entry> entries, Move move, bool fill) {
    uint32_t holes = 0;
    uint32_t pages = 0;
    size_t runs = 0;
    uint64_t previous = 0;
    for (const arckfs_entry& entry : entries) {
      if (entry.pages == 0) {
        holes += fill ? 1 : 0;
        continue;
      }
      if (entry.pages == ARCKFS_LOST_PAGE && move == Move::kInSnapshot) continue;
      if (shadow_of(entry.pages) != 0 ||
          !arckfs_owns(&tables_, order_.inode, ARCKFS_DATA, entry.pages)) {
        return -EIO;
      }
      pages += move != Move::kInSnapshot || is_in_snapshot(PageNumber(entry.pages)) ? 1 : 0;
      runs += entry.pages != std::exchange(previous, entry.pages) + 1 ? 1 : 0;
    }
    if (!spend(holes + (move == Move::kInSnapshot ? pages : 0))) return -ENOSPC;

    bool moves = move == Move::kInSnapshot || (move == Move::kScattered && runs > kMostRunsInLeaf);
    PageNumber next = ledger_.take_run(holes + (moves ? pages : 0));
    if (next == 0 && move == Move::kScattered && std::exchange(moves, false))
      next = ledger_.take_run(holes);
    if (next == 0 && !ledger_.reserve(holes + (moves ? pages : 0))) return -ENOSPC;

    for (const arckfs_entry& entry : entries) {
      const PageNumber old = home_of(entry.pages);
      if (old == 0 ? !fill : !moves || (move == Move::kInSnapshot && !is_in_snapshot(old)))
        continue;
      const PageNumber page =
          next != 0 ? std::exchange(next, PageNumber{next + 1}) : verdict_.take_free_page();
      substitute(page, old, move == Move::kInSnapshot);
      verdict_.store(entry.pages, page);
    }
    verdict_.store(record_.data_pages, record_.data_pages + holes);
    verdict_.commit();
    return 0;
  }

  Ledger& ledger_;
  Pool& pool_;
  arckfs_tables& tables_;
  const arckfs_map_order& order_;
  arckfs_inode_page& inode_;
  const arckfs_inode_record& record_;
  Verdict verdict_{ledger_};
  uint32_t room_;
};

}  // namespace

int Verifier::map(Ledger& ledger, const arckfs_map_order& order) {
  switch (order.kind) {
    case ARCKFS_FIND_STORES:
      mapped_.update_times(ledger, InodeNumber{order.inode}, order.is_mapped_writable);
      return 0;
    case ARCKFS_WRITE_BACK:
      mapped_.write_back();
      return 0;
    case ARCKFS_TRIM:
      Arrangement(ledger, order).trim();
      return 0;
    default:
      Arrangement arrangement(ledger, order);
      // First, since an upcall counts as done once it has committed anything.
      if (order.writable)
        arrangement.note_writable(
            mapped_.must_touch_at_mapping(InodeNumber{order.inode}, order.is_mapped_writable));
      return arrangement.carry_out();
  }
}

}  // namespace arckfs_internal::verifier
