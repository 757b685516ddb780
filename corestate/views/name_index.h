// A large directory's index of its verified names, and of the pages that have room for more. The
// verifier keeps it. Safe on pages that hold garbage or are changing.
#pragma once

#include <optional>

#include "corestate/views/directory.h"

namespace arckfs_internal::inline corestate {

// How many lines the longest record that would fit in the page has.
inline uint8_t room_in(DirectoryPage& page) {
  uint8_t lines = 0;
  for (uint64_t free = free_lines(page); free != 0 && lines < kMaxRecordLines; ++lines) {
    free &= free >> 1;
  }
  return lines;
}

class NameIndex {
 public:
  using List = std::array<PageNumber, ARCKFS_BRANCH_ENTRIES>;
  static constexpr size_t kMostPages = size_t{ARCKFS_NAME_LISTS} * ARCKFS_BRANCH_ENTRIES;

  // Nothing unless the directory has an index that can be relied on.
  static std::optional<NameIndex> of(const Pool& pool, InodeNumber directory) {
    auto* const root = root_of(pool, directory);
    if (root == nullptr || load_once(root->complete) == 0) return std::nullopt;
    return NameIndex(pool, directory, *root);
  }
  static arckfs_name_index* root_of(const Pool& pool, InodeNumber directory) {
    return pool.find<arckfs_name_index>(
        PageNumber(load_once(pool.inode_page(directory).name_index)));
  }

  NameIndex(const Pool& pool, InodeNumber directory, const arckfs_name_index& root)
      : pool_(pool),
        view_(pool, directory),
        root_(root),
        key_(load_once(root.key)),
        slot_pages_(load_once(root.slot_pages)) {}

  uint32_t hash(std::string_view name) const { return hash_name(name, key_); }
  static uint64_t slot_for(uint32_t hash, Position position) {
    return join_halves(position + 1, hash);
  }
  uint64_t slot_count() const { return uint64_t{slot_pages_} * ARCKFS_PAGE_SLOTS; }

  // The record that has this name now, if one other than `except` is at a position that was
  // indexed for it.
  Entry find(const Name& name, const arckfs_name_line* except = nullptr) const {
    const uint32_t wanted = hash(name.text);
    for (uint32_t probe = 0; probe < ARCKFS_MOST_PROBES; ++probe) {
      const uint64_t* const at = slot(wanted + probe);
      const uint64_t value = at != nullptr ? load_once(*at) : 0;
      if (value == 0) break;
      const Position position = low_half(value) - 1;
      arckfs_name_line* const line = high_half(value) == wanted ? view_.line_at(position) : nullptr;
      if (line == nullptr || line == except) continue;
      if (const Record record = record_at(*line); record.has(name)) return {record, position};
    }
    return {};
  }

  // The last of the directory's pages before `end` that had room for that many lines.
  std::optional<PageIndex> find_room(size_t lines, PageIndex end) const {
    while (end != 0) {
      const PageIndex first = (end - 1) & -kPageBytes;
      const uint8_t* const rooms = room(first);
      if (rooms == nullptr) break;
      for (; end != first; --end) {
        const size_t count = end - first;
        if (count % kLineBytes == 0 && is_all_zero(rooms + count - kLineBytes, kLineBytes)) {
          end -= kLineBytes - 1;
        } else if (load_once(rooms[count - 1]) >= lines) {
          return end - 1;
        }
      }
    }
    return std::nullopt;
  }

  // These three are null if the index is damaged. A slot's number wraps round.
  uint64_t* slot(uint64_t number) const {
    number &= slot_count() - 1;
    auto* const slots = pool_.find<uint64_t>(page(number / ARCKFS_PAGE_SLOTS));
    return slots != nullptr ? slots + number % ARCKFS_PAGE_SLOTS : nullptr;
  }
  uint8_t* room(PageIndex index) const {
    auto* const rooms = pool_.find<uint8_t>(page(slot_pages_ + index / kPageBytes));
    return rooms != nullptr ? rooms + index % kPageBytes : nullptr;
  }
  PageNumber page(uint64_t number) const {
    if (number >= kMostPages) return kNoPage;
    const List* const list =
        pool_.find<List>(PageNumber{load_once(root_.lists[number / ARCKFS_BRANCH_ENTRIES])});
    return list != nullptr ? load_once((*list)[number % ARCKFS_BRANCH_ENTRIES]) : kNoPage;
  }

 private:
  const Pool& pool_;
  const DirectoryView view_;
  const arckfs_name_index& root_;
  const uint64_t key_;
  const uint32_t slot_pages_;
};

// Finds a name in a directory that nobody is writing.
inline Entry find_settled(const Pool& pool, InodeNumber directory, const Name& name) {
  const std::optional<NameIndex> index = NameIndex::of(pool, directory);
  return index ? index->find(name) : DirectoryView(pool, directory).find_entry(name);
}

}  // namespace arckfs_internal::inline corestate
