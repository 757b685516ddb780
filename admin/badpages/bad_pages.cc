#include "admin/badpages/bad_pages.h"

#include <absl/container/flat_hash_set.h>

#include "controller/hosted/platform.h"
#include "corestate/views/index.h"

namespace arckfs_internal::admin {
namespace {

void mark_bad(verifier::Verdict& verdict, PageNumber page) {
  const arckfs_owner owner = owner_of_bad_page(page);
  verdict.own(page, ARCKFS_BAD, owner.owner, PageNumber{owner.link});
}

// Takes the poisoned pages out of one file, as a visitor of its index. Only what the table of
// owners confirms is followed.
class BadPageRemoval {
 public:
  BadPageRemoval(verifier::Ledger& ledger, const verifier::Pages& poisoned, InodeNumber inode)
      : ledger_(ledger),
        pool_(ledger.pool()),
        tables_(ledger.tables()),
        poisoned_(poisoned),
        inode_(inode),
        page_(pool_.inode_page(inode)),
        record_(tables_.inodes[inode]),
        end_(divide_up(page_.head.size, kPageBytes)) {}

  // False if there was no room to mark all that the file has lost.
  bool run() {
    if (is_poisoned(PageNumber(page_.xattrs), ARCKFS_DATA)) {
      mark_bad(verdict_, PageNumber(page_.xattrs));
      verdict_.store(page_.xattrs, ARCKFS_LOST_PAGE);
      verdict_.commit();
    }
    walk_index(pool_, page_, *this);
    return had_room_;
  }

  // Beneath a poisoned index page, this adds the index pages that the marks of loss need.
  IndexPage* enter(const PageNumber& pointer, Subtree tree) {
    if (pointer == 0 && tree.first < std::min(lost_until_, end_) && has_room_for_index_page()) {
      verdict_.commit_index_page(inode_, pointer);
    }
    if (!arckfs_owns(&tables_, inode_, ARCKFS_INDEX, pointer) || !visited_.insert(pointer).second) {
      return nullptr;
    }
    if (poisoned_.contains(pointer))
      lost_until_ = std::max(lost_until_, tree.first + span_of(tree.height));
    return &pool_.at<IndexPage>(pointer);
  }

  // A poisoned index page moves last, so that a second repair finds the rest of the work.
  void leave(const PageNumber& pointer, Subtree, const IndexPage&) {
    if (poisoned_.contains(pointer)) move(pointer, ARCKFS_INDEX);
  }

  void entries(std::span<const arckfs_entry> entries, PageIndex index) {
    const bool lost = index < lost_until_;
    uint32_t data_pages = record_.data_pages;
    for (const arckfs_entry& entry : entries) {
      const bool in_file = index++ < end_;
      if (is_poisoned(home_of(entry.pages), ARCKFS_DIRECTORY)) {
        move(entry.pages, ARCKFS_DIRECTORY);
      } else if (is_poisoned(home_of(entry.pages), ARCKFS_DATA)) {
        mark_bad(verdict_, home_of(entry.pages));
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

 private:
  bool is_poisoned(PageNumber page, arckfs_role role) const {
    return arckfs_owns(&tables_, inode_, role, page) && poisoned_.contains(page);
  }

  bool has_room_for_index_page() {
    had_room_ = had_room_ && ledger_.reserve(1, ARCKFS_RESERVE_PAGES);
    return had_room_;
  }

  // Copies a poisoned metadata page to a sound one. It has been cleared, so it may stay if no page
  // is free.
  template <typename Pointer>
  void move(const Pointer& pointer, arckfs_role role) {
    if (!ledger_.reserve(1)) return;
    const auto old = PageNumber(pointer);
    verdict_.copy(verdict_.add_page(inode_, role, pointer), old);
    mark_bad(verdict_, old);
    verdict_.commit();
  }

  verifier::Ledger& ledger_;
  Pool& pool_;
  arckfs_tables& tables_;
  const verifier::Pages& poisoned_;
  const InodeNumber inode_;
  arckfs_inode_page& page_;
  const arckfs_inode_record& record_;
  const PageIndex end_;
  verifier::Verdict verdict_{ledger_};
  absl::flat_hash_set<PageNumber> visited_;
  // The end of the range that a poisoned index page described. A hole before it may have been data.
  PageIndex lost_until_ = 0;
  bool had_room_ = true;
};

// The files that have any of these pages in one of the roles.
absl::btree_set<InodeNumber> owners_of(const arckfs_tables& tables, const verifier::Pages& pages,
                                       arckfs_role first, arckfs_role last) {
  absl::btree_set<InodeNumber> files;
  for (const PageNumber page : pages) {
    if (!arckfs_is_usable(&tables, page)) continue;
    const arckfs_owner& owner = tables.owners[page];
    if (owner.role >= first && owner.role <= last &&
        arckfs_inode(&tables, owner.owner) != nullptr) {
      files.insert(InodeNumber{owner.owner});
    }
  }
  return files;
}

// Whether applying a journal record would read or write any of these pages.
bool would_touch(const arckfs_journal_record& record, const verifier::Pages& pages) {
  const auto next = pages.lower_bound(PageNumber{record.page});
  const uint32_t count = record.action == ARCKFS_DO_FREE ? record.count : 1;
  return (next != pages.end() && *next - record.page < count) ||
         (record.action == ARCKFS_DO_COPY && pages.contains(PageNumber(record.value)));
}

}  // namespace

verifier::Pages mark_bad_untouched(Pool& pool, const arckfs_geometry& geometry,
                                   const verifier::Pages& poisoned) {
  if (!std::ranges::all_of(poisoned, [&](PageNumber page) { return pool.usable(page); })) {
    return poisoned;
  }
  arckfs_tables tables{};
  arckfs_tables_locate(&tables, controller::as_medium(pool), pool.base(), &geometry);
  verifier::Pages left = poisoned;
  const auto drop_bad = [&] {
    absl::erase_if(left, [&](PageNumber page) { return is_bad_page(tables, page); });
  };
  drop_bad();
  if (left.empty() ||
      std::ranges::any_of(pending_verdict(pool, geometry),
                          [&](const auto& record) { return would_touch(record, left); }) ||
      arckfs_tables_open(&tables, controller::as_medium(pool), pool.base(), &geometry) != 0) {
    return left;
  }

  verifier::SoleLedger ledger(pool, tables);
  verifier::Verdict verdict(ledger);
  for (const PageNumber page : left) {
    if (arckfs_is_discarded(&tables, page) ||
        (tables.owners[page].role == ARCKFS_FREE &&
         !arckfs_test_bit(tables.bitmaps[ARCKFS_MAP_USED], page))) {
      mark_bad(verdict, page);
      verdict.commit();
    }
  }
  auto files = owners_of(tables, left, ARCKFS_DATA, ARCKFS_DATA);
  for (const InodeNumber inode : owners_of(tables, left, ARCKFS_INODE, ARCKFS_DIRECTORY)) {
    files.erase(inode);
  }
  for (const auto& lease : std::span(tables.leases, tables.lease_count)) {
    if (lease.terms != ARCKFS_PERMIT_TERMS) files.erase(InodeNumber{lease.inode});
  }
  for (const InodeNumber inode : files) BadPageRemoval(ledger, left, inode).run();
  drop_bad();
  return left;
}

std::vector<InodeNumber> mark_bad_after_repair(Pool& pool, arckfs_tables& tables,
                                               const verifier::Pages& poisoned) {
  verifier::SoleLedger ledger(pool, tables);
  std::vector<InodeNumber> unmarked;
  for (const InodeNumber inode : owners_of(tables, poisoned, ARCKFS_INDEX, ARCKFS_DATA)) {
    if (!BadPageRemoval(ledger, poisoned, inode).run()) unmarked.push_back(inode);
  }
  return unmarked;
}

}  // namespace arckfs_internal::admin
