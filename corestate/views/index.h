// Finds a file's pages. Safe on an index that holds garbage or is changing.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "corestate/views/pool.h"

namespace arckfs_internal::inline corestate {

inline constexpr PageIndex kMaxFilePages = ARCKFS_MAX_FILE_BYTES / kPageBytes;

constexpr PageNumber home_of(uint64_t pages) { return PageNumber{low_half(pages)}; }
constexpr PageNumber shadow_of(uint64_t pages) { return PageNumber{high_half(pages)}; }

// How many of a file's pages an index page of this height covers.
constexpr PageIndex span_of(int height) {
  static_assert(ARCKFS_BRANCH_ENTRIES == 1 << 10);
  return PageIndex{ARCKFS_LEAF_ENTRIES} << (10 * (height - 1));
}

// A page of the index: a leaf, of height 1, or a branch.
union IndexPage {
  arckfs_entry entries[ARCKFS_LEAF_ENTRIES];
  PageNumber children[ARCKFS_BRANCH_ENTRIES];
};

inline PageNumber* subtrees_of(arckfs_inode_page& inode) {
  return reinterpret_cast<PageNumber*>(inode.subtrees);
}
inline const PageNumber* subtrees_of(const arckfs_inode_page& inode) {
  return reinterpret_cast<const PageNumber*>(inode.subtrees);
}

// The position in the index of one pointer, and of all that lies beneath it.
struct Subtree {
  uint32_t number;  // among the inode's subtrees, or the branch's children
  int height;
  PageIndex first;  // of the file's pages that it covers
  int depth = 0;    // how many branches lie above it
};

// Which of the inode's subtrees covers `index`, which is past the direct entries and below
// kMaxFilePages.
constexpr Subtree subtree_of(PageIndex index) {
  uint32_t number = 0;
  PageIndex first = ARCKFS_DIRECT_ENTRIES;
  int height = 1;
  for (const uint32_t count : {ARCKFS_SUBTREES_1, ARCKFS_SUBTREES_2}) {
    if (index - first < count * span_of(height)) break;
    number += count;
    first += count * span_of(height++);
  }
  const PageIndex within = (index - first) >> std::countr_zero(span_of(height));
  return {static_cast<uint32_t>(number + within), height, first + within * span_of(height)};
}

// Part of walk_index(): walks `count` adjacent pointers, the first of which is `tree`. Each page
// that is entered takes one from `pages_left`.
template <typename Visitor>
bool walk_subtrees(PageNumber* pointers, uint32_t count, Subtree tree, uint32_t& pages_left,
                   Visitor& visitor) {
  for (; count != 0; --count, ++tree.number, tree.first += span_of(tree.height)) {
    IndexPage* const page = visitor.enter(pointers[tree.number], tree);
    if (page == nullptr) continue;
    if (pages_left-- == 0) return false;
    if (tree.height == 1) {
      visitor.entries(page->entries, tree.first);
    } else if (!walk_subtrees(page->children, ARCKFS_BRANCH_ENTRIES,
                              {0, tree.height - 1, tree.first, tree.depth + 1}, pages_left,
                              visitor)) {
      return false;
    }
    if constexpr (requires { &Visitor::leave; }) visitor.leave(pointers[tree.number], tree, *page);
  }
  return true;
}

// Walks a file's whole index, depth first and in file order. The walk itself loads nothing from
// the index, so a visitor that loads each word once cannot be shown two values. The visitor has:
//
//   entries(span, first)           for the direct entries, and for each leaf's.
//   enter(pointer, subtree)        for each pointer, zero or not. It returns the IndexPage to walk
//                                  next, which may be a private copy; or null, to skip the subtree.
//   leave(pointer, subtree, page)  optionally, once all beneath an entered page has been visited.
//
// Returns false, having stopped, if more pages are entered than the pool has: the index loops.
// Without `has_subtrees`, only the direct entries are visited.
template <typename Visitor>
bool walk_index(const Pool& pool, arckfs_inode_page& inode, Visitor& visitor,
                bool has_subtrees = true) {
  visitor.entries(inode.direct, 0);
  if (!has_subtrees) return true;
  uint32_t pages_left = pool.end();
  Subtree tree{0, 1, ARCKFS_DIRECT_ENTRIES};
  for (const uint32_t count : {ARCKFS_SUBTREES_1, ARCKFS_SUBTREES_2, ARCKFS_SUBTREES_3}) {
    if (!walk_subtrees(subtrees_of(inode), count, tree, pages_left, visitor)) return false;
    tree = {tree.number + count, tree.height + 1, tree.first + count * span_of(tree.height)};
  }
  return true;
}

// The pages from some index on whose entries are adjacent, or lie beneath one missing index page.
struct Run {
  arckfs_entry* entries;  // null if an index page is missing, which makes them all holes
  PageIndex count;
  PageNumber* missing;  // then, the pointer to that page
  int missing_height;   // and its height

  bool damaged() const { return entries == nullptr && load_once(*missing) != 0; }
};

// The run that starts at `index`, which is below kMaxFilePages.
[[gnu::always_inline]] inline Run run_at(const Pool& pool, arckfs_inode_page& inode,
                                         PageIndex index) {
  if (index < ARCKFS_DIRECT_ENTRIES) {
    return {&inode.direct[index], ARCKFS_DIRECT_ENTRIES - index, nullptr, 0};
  }
  const Subtree subtree = subtree_of(index);
  PageNumber* pointer = subtrees_of(inode) + subtree.number;
  PageIndex within = index - subtree.first;
  for (int height = subtree.height;; --height) {
    const PageNumber page = load_once(*pointer);
    const PageIndex count = span_of(height) - within;
    if (!pool.usable(page)) return {nullptr, count, pointer, height};
    if (height == 1) return {&pool.at<arckfs_entry>(page) + within, count, nullptr, 0};
    pointer = &pool.at<PageNumber>(page) + within / span_of(height - 1);
    within %= span_of(height - 1);
  }
}

// Calls visit(pointer, height) for each index page that describes any of the pages [first, end),
// from the top down, and perhaps more than once. It follows each pointer as visit() leaves it.
template <typename Visit>
void for_each_index_page(const Pool& pool, arckfs_inode_page& inode, PageIndex first, PageIndex end,
                         Visit visit) {
  for (first = std::max<PageIndex>(first, ARCKFS_DIRECT_ENTRIES);
       first < std::min(end, kMaxFilePages);) {
    const Subtree subtree = subtree_of(first);
    PageNumber* pointer = subtrees_of(inode) + subtree.number;
    PageIndex within = first - subtree.first;
    int height = subtree.height;
    for (; pool.usable(load_once(*pointer)); within %= span_of(--height)) {
      visit(*pointer, height);
      auto* const children = pool.find<PageNumber>(load_once(*pointer));
      if (height == 1 || children == nullptr) break;
      pointer = children + within / span_of(height - 1);
    }
    first += span_of(height) - within;
  }
}

// Adds the index pages that `run` lacks, from the top down, and returns the run with its entries.
// add_page(pointer) makes `pointer` lead to a zeroed page, and returns that page. If it returns
// zero instead, the result has no entries. New pages are not read, so the stores may be deferred.
template <typename AddPage>
Run extend_index(const Pool& pool, Run run, AddPage add_page) {
  while (run.entries == nullptr) {
    const PageNumber page{add_page(*run.missing)};
    if (page == 0) break;
    const PageIndex within = span_of(run.missing_height) - run.count;
    const int height = run.missing_height - 1;
    IndexPage& added = pool.at<IndexPage>(page);
    if (height == 0) return {&added.entries[within], run.count, nullptr, 0};
    run = {nullptr, span_of(height) - within % span_of(height),
           &added.children[within / span_of(height)], height};
  }
  return run;
}

// Calls visit(index, entry) for each page in [first, end) that is not a hole, while it returns
// true.
template <typename Visit>
void for_each_entry(const Pool& pool, arckfs_inode_page& inode, PageIndex first, PageIndex end,
                    Visit visit) {
  while (first < end) {
    const Run run = run_at(pool, inode, first);
    const PageIndex count = std::min(run.count, end - first);
    for (PageIndex i = 0; run.entries != nullptr && i < count; ++i) {
      if (load_once(run.entries[i].pages) != 0 && !visit(first + i, run.entries[i])) return;
    }
    first += count;
  }
}

// A page of data whose lines may be spread over two copies.
struct DataPage {
  std::byte* home;
  std::byte* shadow;
  uint64_t map;

  DataPage(const Pool& pool, uint64_t pages, uint64_t lines_in_shadow)
      : home(pool.find(home_of(pages))),
        shadow(pool.find(shadow_of(pages))),
        map(lines_in_shadow) {}
  DataPage(const Pool& pool, const arckfs_entry& entry)
      : DataPage(pool, load_once(entry.pages), load_once(entry.map)) {}

  // Also true of a hole and of a lost page, which have no bytes to visit either.
  bool damaged() const { return home == nullptr || (shadow == nullptr && map != 0); }

  // Calls visit(current copy, other copy, from, to) for each stretch of the bytes [from, to) that
  // lies in one copy.
  template <typename Visit>
  void for_each_stretch(size_t from, size_t to, Visit visit) const {
    while (from < to) {
      const size_t line = from / kLineBytes;
      const uint64_t rest = map >> line;
      const bool shadowed = (rest & 1) != 0;
      const size_t lines = shadowed ? std::countr_one(rest) : std::countr_zero(rest);
      const size_t end = std::min(to, (line + lines) * kLineBytes);
      visit(shadowed ? shadow : home, shadowed ? home : shadow, from, end);
      from = end;
    }
  }

  // Makes one of the copies wholly current, as of the next fence. No current line changes.
  void fold_into(Pool& pool, std::byte* kept) const {
    for_each_stretch(0, kPageBytes, [&](std::byte* current, std::byte*, size_t from, size_t to) {
      if (current != kept) pool.copy(kept + from, current + from, to - from);
    });
  }
};

// Writes back what was stored through mappings, which have only home pages. Durable after the next
// fence.
inline void write_back_pages(const Pool& pool, arckfs_inode_page& inode, PageIndex first,
                             PageIndex end) {
  uint32_t left = pool.end();
  for_each_entry(pool, inode, first, end, [&](PageIndex, const arckfs_entry& entry) {
    if (const std::byte* home = pool.find(home_of(load_once(entry.pages)))) {
      pool.write_back(home, kPageBytes);
    }
    return --left != 0;
  });
}

}  // namespace arckfs_internal::inline corestate
