// I2: every page of a file is one that it had, in the same position, or one granted to its writer;
// and none is used twice.
//
// The verified index and the present one are walked side by side. A page that has no checkpoint
// could not be stored to, so if it is still in its place, all beneath it is passed over. Each page
// is marked before it is followed, which bounds the walk.
#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {
namespace {

const IndexPage* empty_page() { return reinterpret_cast<const IndexPage*>(kZeroPage); }

bool mark(const Source& source, PageNumber page) {
  if (!source.seen.insert(page)) return false;
  if (source.added_to_seen != nullptr) source.added_to_seen->push_back(page);
  return true;
}

// The visitor of a file's index as it is now. It follows the verified index beside that, and gives
// the walk a private copy of each page, so that every word is read once.
class Comparison {
 public:
  Comparison(const Source& source, Difference& difference) : source_(source), out_(difference) {}

  Rule run(const arckfs_inode_page& before, arckfs_inode_page& now) {
    ARCKFS_ALSO(
        replace(PageNumber(before.xattrs), PageNumber(now.xattrs), ARCKFS_DATA, kMaxFilePages));
    verified_entries_ = before.direct;
    verified_pointers_[0] = subtrees_of(before);
    live_entries_ = source_.pool.inode_page(out_.inode).direct;
    const bool has_subtrees = !is_all_zero(before.subtrees, sizeof before.subtrees) ||
                              !is_all_zero(now.subtrees, sizeof now.subtrees);
    return walk_index(source_.pool, now, *this, has_subtrees) ? broken_ : Rule::kPageUsedTwice;
  }

  IndexPage* enter(PageNumber now, Subtree tree) {
    const PageNumber before = verified_pointers_[tree.depth][tree.number];
    if ((before == 0 && now == 0) || broken_ != Rule::kNone) return nullptr;
    if (is_untouched(before, now)) {
      pass_over(tree);
      return nullptr;
    }
    broken_ = replace(before, now, ARCKFS_INDEX, 0);
    if (broken_ != Rule::kNone) return nullptr;
    const IndexPage* old = verified<IndexPage>(before, ARCKFS_INDEX);
    IndexPage* const live = source_.pool.find<IndexPage>(now);
    if (old == nullptr && live == nullptr) return nullptr;
    note_if_changed(before, old, now, live);
    if (old == nullptr) old = empty_page();
    verified_pointers_[tree.depth + 1] = old->children;
    verified_entries_ = old->entries;
    live_entries_ = live != nullptr ? live->entries : nullptr;
    copies_[tree.depth] = *(live != nullptr ? live : empty_page());
    return &copies_[tree.depth];
  }

  void entries(std::span<const arckfs_entry> now, PageIndex first) {
    broken_ = compare_entries(now, first);
  }

 private:
  // The verified contents of a metadata page, which is marked as seen. Null for none, and for a
  // page that only damage to a verified file could have put there.
  template <typename Page>
  Page* verified(PageNumber page, arckfs_role role) const {
    if (!arckfs_owns(&source_.tables, out_.inode, role, page) || !mark(source_, page)) {
      return nullptr;
    }
    return &source_.pool.at<Page>(PageNumber{arckfs_verified_page(&source_.tables, page)});
  }

  bool is_untouched(PageNumber before, PageNumber now) const {
    return before == now && source_.pool.usable(now) &&
           arckfs_checkpoint_of(&source_.tables, now) == 0;
  }
  // A directory can go on past an untouched subtree only if that is full. An empty one may lie
  // anywhere.
  void pass_over(Subtree tree) {
    const PageIndex end = tree.first + span_of(tree.height);
    const DirectoryView view(source_.pool, out_.inode);
    if (!S_ISDIR(out_.type) || view.page(tree.first) == nullptr) return;
    broken_ = follow_on(tree.first);
    if (view.page(end - 1) != nullptr) directory_pages_ = end;
  }
  // Clients stop at the first hole, so names past it would be hidden.
  Rule follow_on(PageIndex index) {
    ARCKFS_REQUIRE(index == directory_pages_++, kBadEntry);
    return Rule::kNone;
  }
  // Returns whether a metadata page's contents differ. Either may be null.
  bool note_if_changed(PageNumber before, const void* old, PageNumber now, const void* live) {
    const bool differs = old == nullptr || live == nullptr || before != now ||
                         std::memcmp(old, live, kPageBytes) != 0;
    if (differs && live != nullptr)
      out_.changed.push_back({now, old != nullptr ? before : kNoPage});
    return differs;
  }

  // Accounts for one pointer: the file loses the page that it led to, and claims the new one.
  Rule replace(PageNumber before, PageNumber now, arckfs_role role, PageIndex index) {
    if (before == now) return Rule::kNone;
    int64_t& count = role == ARCKFS_DATA ? out_.data_pages : out_.metadata_pages;
    const bool had_page = arckfs_owns(&source_.tables, out_.inode, role, before);
    if (had_page) {
      out_.lost.push_back(before);
      --count;
    }
    if (role == ARCKFS_DATA && before == ARCKFS_LOST_PAGE) --count;
    if (now == 0) return Rule::kNone;
    // Only fsck, which has no client, accepts a lost page's mark here: no client may make or move
    // one.
    if (role == ARCKFS_DATA && now == ARCKFS_LOST_PAGE && !source_.client) {
      out_.missing.push_back(index);
      ++count;
      return Rule::kNone;
    }
    ARCKFS_ALSO(check_gained_page(source_, out_.inode, now, role));
    out_.gained.push_back({now, role, index, had_page && role != ARCKFS_DATA});
    ++count;
    return Rule::kNone;
  }

  Rule compare_entries(std::span<const arckfs_entry> now, PageIndex first) {
    const arckfs_entry* const before = verified_entries_;
    const bool directory = S_ISDIR(out_.type);
    if (!directory && std::memcmp(before, now.data(), now.size_bytes()) == 0) return Rule::kNone;
    for (size_t i = 0; i < now.size(); ++i) {
      if (directory) {
        ARCKFS_ALSO(directory_entry(home_of(before[i].pages), now[i], first + i));
      } else if (before[i].pages != now[i].pages || before[i].map != now[i].map) {
        ARCKFS_ALSO(data_entry(home_of(before[i].pages), now[i], first + i));
        if (shadow_of(now[i].pages) != 0)
          out_.shadowed.push_back({&live_entries_[i], now[i], first + i});
      }
    }
    return Rule::kNone;
  }

  Rule data_entry(PageNumber before, const arckfs_entry& now, PageIndex index) {
    const PageNumber home = home_of(now.pages);
    const PageNumber shadow = shadow_of(now.pages);
    ARCKFS_REQUIRE(now.pages == 0 || index < most_data_pages(out_.type), kBadEntry);
    ARCKFS_REQUIRE(shadow == 0 ? now.map == 0 : home != 0 && home != ARCKFS_LOST_PAGE, kBadEntry);
    ARCKFS_ALSO(replace(before, home, ARCKFS_DATA, index));
    return shadow != 0 ? check_gained_page(source_, out_.inode, shadow, ARCKFS_DATA) : Rule::kNone;
  }

  Rule directory_entry(PageNumber before, const arckfs_entry& now, PageIndex index) {
    const PageNumber page = home_of(now.pages);
    ARCKFS_REQUIRE(shadow_of(now.pages) == 0 && now.map == 0, kBadEntry);
    if (before == 0 && page == 0) return Rule::kNone;
    if (page != 0) ARCKFS_ALSO(follow_on(index));
    if (is_untouched(before, page)) return Rule::kNone;
    ARCKFS_ALSO(replace(before, page, ARCKFS_DIRECTORY, index));
    const Difference::Lines lines{verified<DirectoryPage>(before, ARCKFS_DIRECTORY),
                                  source_.pool.find<DirectoryPage>(page), index};
    if (note_if_changed(before, lines.before, page, lines.now)) out_.directory.push_back(lines);
    return Rule::kNone;
  }

  const Source& source_;
  Difference& out_;
  PageIndex directory_pages_ = 0;
  Rule broken_ = Rule::kNone;
  // By depth, for the pages that the walk is in.
  std::array<IndexPage, 3> copies_;
  std::array<const PageNumber*, 4> verified_pointers_{};
  // What the entries that are visited next were when verified, and where they lie in the pool.
  const arckfs_entry* verified_entries_ = nullptr;
  arckfs_entry* live_entries_ = nullptr;
};

}  // namespace

Rule check_gained_page(const Source& source, InodeNumber inode, PageNumber page, arckfs_role role) {
  const arckfs_tables* const tables = &source.tables;
  const bool allowed = !source.client ? arckfs_owns(tables, inode, role, page)
                       : source.holder == ARCKFS_TRUST_GROUP
                           ? arckfs_granted_to_group(tables, *source.client, page)
                           : arckfs_owns(tables, *source.client, ARCKFS_GRANTED, page);
  ARCKFS_REQUIRE(allowed, kForeignPage);
  ARCKFS_REQUIRE(mark(source, page), kPageUsedTwice);
  return Rule::kNone;
}

Rule check_new_inode(const Source& source, InodeNumber inode) {
  const bool granted =
      arckfs_owns(&source.tables, source.client.value_or(0), ARCKFS_GRANTED, inode);
  ARCKFS_REQUIRE(granted, kForeignInode);
  return Rule::kNone;
}

Rule check_pages(const Source& source, const arckfs_inode_page* before, arckfs_inode_page& now,
                 Difference& difference) {
  if (before == nullptr) before = reinterpret_cast<const arckfs_inode_page*>(kZeroPage);
  return Comparison(source, difference).run(*before, now);
}

void list_pages(const Source& source, Difference& difference) {
  const arckfs_inode_page before = source.pool.inode_page(difference.inode);
  arckfs_inode_page nothing{};
  Comparison(source, difference).run(before, nothing);
}

}  // namespace arckfs_internal::verifier
