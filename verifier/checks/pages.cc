// I2: every page of a file is one that it had, in the same place, or one granted to its writer; and
// none is used twice.
//
// Pages that a checkpoint names never move, so the two indexes are walked side by side, and an
// unchanged leaf costs one memcmp. Each page is marked before it is followed, which bounds the
// walk.
#include "verifier/checks/checks.h"

namespace arckfs_internal {
namespace {

using Leaf = std::array<arckfs_entry, ARCKFS_LEAF_ENTRIES>;
using Branch = std::array<uint32_t, ARCKFS_BRANCH_ENTRIES>;

template <typename Page>
const Page& empty() {
  static const Page kZeros{};
  return kZeros;
}

bool mark(const Source& source, PageNumber page) {
  if (!source.seen.insert(page)) return false;
  if (source.added_to_seen != nullptr) source.added_to_seen->push_back(page);
  return true;
}

class Walk {
 public:
  // The verified state is in a checkpoint, or else in the file itself.
  Walk(const Source& source, Difference& difference, bool checkpointed)
      : source_(source), out_(difference), checkpointed_(checkpointed) {}

  Rule inode(const arckfs_inode_page& before, const arckfs_inode_page& now) {
    ARCKFS_ALSO(replace(before.xattrs, now.xattrs, ARCKFS_DATA, kMaxFilePages));
    ARCKFS_ALSO(entries(before.direct, now.direct,
                        source_.pool.at<arckfs_inode_page>(out_.inode).direct,
                        ARCKFS_DIRECT_ENTRIES, 0));
    if (same(before.subtrees, empty<arckfs_inode_page>().subtrees) &&
        same(now.subtrees, before.subtrees)) {
      return Rule::kNone;
    }
    Rule found = Rule::kNone;
    for_each_subtree([&](Subtree tree) {
      found =
          subtree(before.subtrees[tree.number], now.subtrees[tree.number], tree.height, tree.first);
      return found == Rule::kNone;
    });
    return found;
  }

 private:
  template <typename T>
  static bool same(const T& a, const T& b) {
    return std::memcmp(&a, &b, sizeof a) == 0;
  }

  // Null for none, and for a page that only damage to a verified file could have put there.
  template <typename Page>
  Page* verified(PageNumber page, arckfs_role role) const {
    if (!arckfs_owns(&source_.tables, out_.inode, role, page) || !mark(source_, page)) {
      return nullptr;
    }
    return source_.pool.find<Page>(checkpointed_ ? arckfs_checkpoint_of(&source_.tables, page)
                                                 : page);
  }

  Rule replace(PageNumber before, PageNumber now, arckfs_role role, PageIndex index) {
    if (before == now) return Rule::kNone;
    int64_t& count = role == ARCKFS_DATA ? out_.data_pages : out_.metadata_pages;
    if (arckfs_owns(&source_.tables, out_.inode, role, before)) {
      out_.lost.push_back(before);
      --count;
    }
    if (role == ARCKFS_DATA && before == ARCKFS_LOST_PAGE) --count;
    if (now == 0) return Rule::kNone;
    // No client may make such a mark, or move one.
    if (role == ARCKFS_DATA && now == ARCKFS_LOST_PAGE && !source_.client) {
      out_.missing.push_back(index);
      ++count;
      return Rule::kNone;
    }
    ARCKFS_ALSO(claim_page(source_, out_.inode, now, role));
    out_.gained.push_back({now, role, index});
    ++count;
    return Rule::kNone;
  }

  Rule subtree(PageNumber before, PageNumber now, int height, PageIndex first) {
    if (before == 0 && now == 0) return Rule::kNone;
    ARCKFS_ALSO(replace(before, now, ARCKFS_INDEX, 0));
    if (height == 1) {
      const Leaf* old = verified<Leaf>(before, ARCKFS_INDEX);
      Leaf* live = source_.pool.find<Leaf>(now);
      const Leaf copy = live != nullptr ? *live : Leaf{};
      return entries((old != nullptr ? *old : empty<Leaf>()).data(), copy.data(),
                     live != nullptr ? live->data() : nullptr, copy.size(), first);
    }
    const Branch* old = verified<Branch>(before, ARCKFS_INDEX);
    const Branch* live = source_.pool.find<Branch>(now);
    const Branch copy = live != nullptr ? *live : Branch{};
    for (size_t i = 0; i < copy.size(); ++i) {
      ARCKFS_ALSO(subtree(old != nullptr ? (*old)[i] : 0, copy[i], height - 1,
                          first + i * span_of(height - 1)));
    }
    return Rule::kNone;
  }

  Rule entries(const arckfs_entry* before, const arckfs_entry* now, arckfs_entry* live,
               size_t count, PageIndex first) {
    const bool directory = S_ISDIR(out_.type);
    if (!directory && std::memcmp(before, now, count * sizeof *now) == 0) return Rule::kNone;
    for (size_t i = 0; i < count; ++i) {
      if (directory) {
        ARCKFS_ALSO(directory_entry(home_of(before[i].pages), now[i], first + i));
      } else if (!same(before[i], now[i])) {
        ARCKFS_ALSO(data_entry(home_of(before[i].pages), now[i], first + i));
        if (shadow_of(now[i].pages) != 0) out_.shadowed.push_back({&live[i], now[i], first + i});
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
    return shadow != 0 ? claim_page(source_, out_.inode, shadow, ARCKFS_DATA) : Rule::kNone;
  }

  Rule directory_entry(PageNumber before, const arckfs_entry& now, PageIndex index) {
    const PageNumber page = home_of(now.pages);
    ARCKFS_REQUIRE(shadow_of(now.pages) == 0 && now.map == 0, kBadEntry);
    if (before == 0 && page == 0) return Rule::kNone;
    // Clients stop at the first hole, so names past it would be hidden.
    ARCKFS_REQUIRE(page == 0 || index == directory_pages_++, kBadEntry);
    ARCKFS_ALSO(replace(before, page, ARCKFS_DIRECTORY, index));
    out_.directory.push_back({verified<DirectoryPage>(before, ARCKFS_DIRECTORY),
                              source_.pool.find<DirectoryPage>(page)});
    return Rule::kNone;
  }

  const Source& source_;
  Difference& out_;
  const bool checkpointed_;
  PageIndex directory_pages_ = 0;
};

}  // namespace

Rule claim_page(const Source& source, InodeNumber inode, PageNumber page, arckfs_role role) {
  const arckfs_tables* const tables = &source.tables;
  const bool allowed = !source.client ? arckfs_owns(tables, inode, role, page)
                       : source.joint ? arckfs_granted_to_group(tables, *source.client, page)
                                      : arckfs_owns(tables, *source.client, ARCKFS_GRANTED, page);
  ARCKFS_REQUIRE(allowed, kForeignPage);
  ARCKFS_REQUIRE(mark(source, page), kPageUsedTwice);
  return Rule::kNone;
}

Rule check_pages(const Source& source, const arckfs_inode_page* before,
                 const arckfs_inode_page& now, Difference& difference) {
  return Walk(source, difference, true)
      .inode(before != nullptr ? *before : empty<arckfs_inode_page>(), now);
}

void list_pages(const Source& source, Difference& difference) {
  const arckfs_inode_page before = source.pool.at<arckfs_inode_page>(difference.inode);
  Walk(source, difference, false).inode(before, empty<arckfs_inode_page>());
}

}  // namespace arckfs_internal
