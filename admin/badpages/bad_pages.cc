#include "admin/badpages/bad_pages.h"

#include <absl/container/flat_hash_set.h>

#include "controller/hosted/platform.h"
#include "corestate/views/index.h"
#include "verifier/settle/verdict.h"

namespace arckfs_internal {
namespace {

void retire(Verdict& verdict, PageNumber page) {
  const arckfs_owner owner = owner_when_retired(page);
  verdict.own(page, ARCKFS_BAD, owner.owner, owner.link);
}

// Of one file's poisoned pages. Only what the table of owners confirms is followed.
class Retirement {
 public:
  Retirement(Pool& pool, arckfs_tables& tables, const Pages& poisoned, InodeNumber inode)
      : pool_(pool),
        tables_(tables),
        poisoned_(poisoned),
        inode_(inode),
        page_(pool.at<arckfs_inode_page>(inode)),
        record_(tables.inodes[inode]),
        end_(divide_up(page_.head.size, kPageBytes)) {}

  // False if there was no room to mark all that it has lost.
  bool run() {
    if (is_poisoned(page_.xattrs, ARCKFS_DATA)) {
      retire(verdict_, page_.xattrs);
      verdict_.store(page_.xattrs, ARCKFS_LOST_PAGE);
      verdict_.commit();
    }
    entries(page_.direct, 0, false);
    for_each_subtree([&](Subtree tree) {
      subtree(page_.subtrees[tree.number], tree.height, tree.first, false);
      return true;
    });
    return had_room_;
  }

 private:
  bool is_poisoned(PageNumber page, arckfs_role role) const {
    return arckfs_owns(&tables_, inode_, role, page) && poisoned_.contains(page);
  }

  // `lost`: the index page that described these was poisoned, so a hole may have been data.
  void entries(std::span<const arckfs_entry> entries, PageIndex index, bool lost) {
    uint32_t data_pages = record_.data_pages;
    for (const arckfs_entry& entry : entries) {
      const bool in_file = index++ < end_;
      if (is_poisoned(home_of(entry.pages), ARCKFS_DIRECTORY)) {
        move(entry.pages, ARCKFS_DIRECTORY);
      } else if (is_poisoned(home_of(entry.pages), ARCKFS_DATA)) {
        retire(verdict_, home_of(entry.pages));
        verdict_.store(entry, {in_file ? ARCKFS_LOST_PAGE : 0, 0});
        data_pages -= in_file ? 0 : 1;
      } else if (lost && in_file && entry.pages == 0) {
        verdict_.store(entry.pages, ARCKFS_LOST_PAGE);
        ++data_pages;
      }
    }
    verdict_.store(record_.data_pages, data_pages);
    verdict_.commit();
  }

  // A poisoned page moves last, so that a second repair finds the rest of the work.
  void subtree(const uint32_t& pointer, int height, PageIndex first, bool lost) {
    if (pointer == 0 && lost && first < end_) add_index_page(pointer);
    if (!arckfs_owns(&tables_, inode_, ARCKFS_INDEX, pointer) || !visited_.insert(pointer).second) {
      return;
    }
    const bool poisoned = poisoned_.contains(pointer);
    if (height == 1) {
      entries({&pool_.at<arckfs_entry>(pointer), ARCKFS_LEAF_ENTRIES}, first, lost || poisoned);
    }
    for (size_t i = 0; height != 1 && i < ARCKFS_BRANCH_ENTRIES; ++i) {
      subtree((&pool_.at<uint32_t>(pointer))[i], height - 1, first + i * span_of(height - 1),
              lost || poisoned);
    }
    if (poisoned) move(pointer, ARCKFS_INDEX);
  }

  void add_index_page(const uint32_t& pointer) {
    // A full pool must still have room for this file's checkpoint.
    had_room_ = had_room_ &&
                arckfs_free_pages(&tables_) > ARCKFS_RESERVE_PAGES + record_.metadata_pages &&
                arckfs_has_free(&tables_, 1);
    if (!had_room_) return;
    const PageNumber page = verdict_.take_free_page();
    verdict_.own(page, ARCKFS_INDEX, inode_);
    verdict_.store(pointer, page);
    verdict_.count_metadata(record_, 1);
    verdict_.commit();
  }

  // It has been cleared, so it may stay if there is nowhere else.
  template <typename Pointer>
  void move(const Pointer& pointer, arckfs_role role) {
    if (!arckfs_has_free(&tables_, 1)) return;
    const PageNumber page = verdict_.take_free_page();
    verdict_.copy(page, pointer);
    verdict_.own(page, role, inode_);
    retire(verdict_, pointer);
    verdict_.store(pointer, page);
    verdict_.commit();
  }

  Pool& pool_;
  arckfs_tables& tables_;
  const Pages& poisoned_;
  const InodeNumber inode_;
  const arckfs_inode_page& page_;
  const arckfs_inode_record& record_;
  const PageIndex end_;
  Verdict verdict_{tables_};
  absl::flat_hash_set<PageNumber> visited_;
  bool had_room_ = true;
};

// The files that have any of these pages in one of the roles.
Pages owners_of(const arckfs_tables& tables, const Pages& pages, arckfs_role first,
                arckfs_role last) {
  Pages files;
  for (const PageNumber page : pages) {
    if (!arckfs_is_usable(&tables, page)) continue;
    const arckfs_owner& owner = tables.owners[page];
    if (owner.role >= first && owner.role <= last &&
        arckfs_inode(&tables, owner.owner) != nullptr) {
      files.insert(owner.owner);
    }
  }
  return files;
}

bool would_touch(const arckfs_journal_record& record, const Pages& pages) {
  const auto next = pages.lower_bound(record.page);
  const uint32_t count = record.action == ARCKFS_DO_FREE ? record.count : 1;
  return (next != pages.end() && *next - record.page < count) ||
         (record.action == ARCKFS_DO_COPY && pages.contains(record.value));
}

}  // namespace

Pages retire_untouched(Pool& pool, const arckfs_geometry& geometry, const Pages& poisoned) {
  if (!std::ranges::all_of(poisoned, [&](PageNumber page) { return pool.usable(page); })) {
    return poisoned;
  }
  arckfs_tables tables{};
  arckfs_tables_locate(&tables, as_medium(pool), pool.base(), &geometry);
  Pages left = poisoned;
  const auto drop_retired = [&] {
    absl::erase_if(left, [&](PageNumber page) { return is_retired_for_good(tables, page); });
  };
  drop_retired();
  if (left.empty() ||
      std::ranges::any_of(pending_verdict(pool, geometry),
                          [&](const auto& record) { return would_touch(record, left); }) ||
      arckfs_tables_open(&tables, as_medium(pool), pool.base(), &geometry) != 0) {
    return left;
  }

  Verdict verdict(tables);
  for (const PageNumber page : left) {
    if (tables.owners[page].role == ARCKFS_FREE &&
        !arckfs_test_bit(tables.bitmaps[ARCKFS_MAP_USED], page)) {
      retire(verdict, page);
    }
  }
  verdict.commit();
  Pages files = owners_of(tables, left, ARCKFS_DATA, ARCKFS_DATA);
  for (const InodeNumber inode : owners_of(tables, left, ARCKFS_INODE, ARCKFS_DIRECTORY)) {
    files.erase(inode);
  }
  for (const auto& lease : std::span(tables.leases, tables.lease_count)) files.erase(lease.inode);
  for (const InodeNumber inode : files) Retirement(pool, tables, left, inode).run();
  drop_retired();
  return left;
}

std::vector<InodeNumber> retire_wounds(Pool& pool, arckfs_tables& tables, const Pages& wounds) {
  std::vector<InodeNumber> unmarked;
  for (const InodeNumber inode : owners_of(tables, wounds, ARCKFS_INDEX, ARCKFS_DATA)) {
    if (!Retirement(pool, tables, wounds, inode).run()) unmarked.push_back(inode);
  }
  return unmarked;
}

}  // namespace arckfs_internal
