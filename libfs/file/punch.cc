// Punches a hole: one change clears whole pages, takes away the index pages that then describe
// nothing, and writes zeros at the ragged ends.
#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {
namespace {

struct PageRange {
  PageIndex first;
  PageIndex end;
};

bool are_holes(const FileScope& scope, PageIndex first, PageIndex end) {
  bool found_none = true;
  for_each_entry(scope.call.pool, scope.inode, first, end,
                 [&](PageIndex, arckfs_entry&) { return found_none = false; });
  return found_none;
}

// Adds to the range the rest of each index page that has only holes outside it.
PageRange with_emptied_index_pages(const FileScope& scope, PageRange range) {
  for (const PageIndex edge : {range.first, range.end - 1}) {
    if (edge < ARCKFS_DIRECT_ENTRIES) continue;
    const Subtree tree = subtree_of(edge);
    for (int height = 1; height <= tree.height; ++height) {
      const PageIndex first = edge - (edge - tree.first) % span_of(height);
      const PageIndex end = std::min(first + span_of(height), kMaxFilePages);
      if (!are_holes(scope, first, range.first) || !are_holes(scope, range.end, end)) break;
      range = {std::min(first, range.first), std::max(end, range.end)};
    }
  }
  return range;
}

// The visitor that finds what a range of a file's pages has. It only reads.
class Contents {
 public:
  Contents(const FileScope& scope, PageRange range, bool takes_subtrees)
      : scope_(scope), range_(range), takes_subtrees_(takes_subtrees) {
    walk_index(scope.call.pool, scope.inode, *this, range.end > ARCKFS_DIRECT_ENTRIES);
  }

  void entries(std::span<arckfs_entry> entry, PageIndex start) {
    const PageIndex end = std::min(range_.end, start + entry.size());
    for (PageIndex index = std::max(range_.first, start); index < end; ++index) {
      const uint64_t both = load_once(entry[index - start].pages);
      if (both == 0) continue;
      if (depth_in_subtree_ == 0) {
        cleared.emplace_back(index, &entry[index - start]);
        continue;
      }
      ++entries_in_subtrees;
      pages.push_back(home_of(both));
      if (shadow_of(both) != 0) pages.push_back(shadow_of(both));
    }
  }

  IndexPage* enter(PageNumber& pointer, Subtree tree) {
    const Pool& pool = scope_.call.pool;
    const PageIndex end = std::min(tree.first + span_of(tree.height), kMaxFilePages);
    if (end <= range_.first || tree.first >= range_.end) return nullptr;
    IndexPage* const page = pool.find<IndexPage>(load_once(pointer));
    // Garbage can describe the whole pool.
    if (page == nullptr || scope_.evicted() || pages.size() + cleared.size() >= pool.end())
      return nullptr;
    if (takes_subtrees_ && range_.first <= tree.first && end <= range_.end) {
      if (depth_in_subtree_++ == 0) subtrees.push_back(&pointer);
      pages.push_back(pool.page_at(page));
    }
    return page;
  }
  void leave(PageNumber&, Subtree, const IndexPage&) {
    if (depth_in_subtree_ != 0) --depth_in_subtree_;
  }

  std::vector<std::pair<PageIndex, arckfs_entry*>> cleared;  // in index pages that stay
  std::vector<PageNumber*> subtrees;                         // that go whole
  std::vector<PageNumber> pages;                             // of those
  size_t entries_in_subtrees = 0;

 private:
  const FileScope& scope_;
  const PageRange range_;
  const bool takes_subtrees_;
  int depth_in_subtree_ = 0;
};

// The parts of [from, to) that are less than a page, and hold some of the file's bytes.
std::vector<std::pair<uint64_t, uint64_t>> ragged_ends(const FileScope& scope, uint64_t size,
                                                       uint64_t from, uint64_t to) {
  const uint64_t first_whole = std::min(to, divide_up(from, kPageBytes) * kPageBytes);
  std::vector<std::pair<uint64_t, uint64_t>> parts;
  for (const auto& [begin, end] :
       {std::pair(from, first_whole), std::pair(std::max(first_whole, to & -kPageBytes), to)}) {
    if (begin < std::min(end, size) &&
        !are_holes(scope, begin / kPageBytes, begin / kPageBytes + 1)) {
      parts.emplace_back(begin, std::min(end, size));
    }
  }
  return parts;
}

Outcome punch_locked(FileScope& scope, uint64_t size, uint64_t from, uint64_t to) {
  Write write(scope, size, size);
  const bool takes_subtrees = write.can_replace_pages();
  PageRange whole{divide_up(from, kPageBytes), to / kPageBytes};
  if (takes_subtrees && whole.first < whole.end) {
    whole = with_emptied_index_pages(scope, whole);
    // Nobody may be reading even the holes of an index page that goes.
    TRY(scope.lock_range(std::min({from, size, whole.first * kPageBytes}),
                         std::max(to, whole.end * kPageBytes) + 1));
  }
  const auto ragged = ragged_ends(scope, size, from, to);
  for (const auto& [begin, end] : ragged) TRY(write.plan(begin, end));
  std::optional<Contents> found(std::in_place, scope, whole, takes_subtrees);
  for (const auto& [index, entry] : found->cleared) {
    if (takes_subtrees || load_once(entry->pages) == ARCKFS_LOST_PAGE)
      write.plan_entries(index, index + 1);
  }
  if (!found->subtrees.empty()) {
    for (const PageIndex edge : {whole.first, whole.end - 1}) write.plan_entries(edge, edge + 1);
  }
  write.plan_clearing(found->cleared.size() + found->subtrees.size());
  TRY(write.reserve());
  if (FilePages(scope).copies_on_write()) found.emplace(scope, whole, takes_subtrees);

  for (const auto& [begin, end] : ragged) {
    static constexpr std::array<std::byte, kPageBytes> kZeros{};
    const iovec part{const_cast<std::byte*>(kZeros.data()), end - begin};
    Buffers zeros(&part, part.iov_len);
    write.stage(zeros, begin);
  }
  for (const auto& [index, entry] : found->cleared) TRY(write.clear_page(*entry));
  write.clear_subtrees(found->subtrees, found->pages, found->entries_in_subtrees);
  return write.commit();
}

}  // namespace

Outcome punch_data(Call& call, Node& node, uint64_t from, uint64_t to) {
  to = std::min<uint64_t>(to, ARCKFS_MAX_FILE_BYTES);
  from = std::min(from, to);
  return with_file_locked(call, node, from, to, Space::kPunches, [&](auto& scope, uint64_t size) {
    return punch_locked(scope, size, from, to);
  });
}

}  // namespace arckfs_internal::libfs
