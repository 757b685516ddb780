#include "admin/fsck/name_index.h"

#include "verifier/settle/index_update.h"

namespace arckfs_internal::admin {
namespace {

bool has_its_pages(const arckfs_tables& tables, InodeNumber directory, const NameIndex& index,
                   const arckfs_name_index& root, uint64_t pages_met) {
  const uint64_t pages = uint64_t{root.slot_pages} + root.room_pages;
  if (!std::has_single_bit(root.slot_pages) || root.spare != 0 || root.complete > 1 ||
      pages_met != 1 + divide_up(pages, ARCKFS_BRANCH_ENTRIES) + pages) {
    return false;
  }
  for (uint64_t page = 0; page < pages; ++page) {
    if (!arckfs_owns(&tables, directory, ARCKFS_NAMES, index.page(page))) return false;
  }
  return true;
}

bool lists_just(const NameIndex& index, const verifier::Difference& directory) {
  uint64_t used = 0;
  for (uint64_t slot = 0; slot < index.slot_count(); ++slot) used += *index.slot(slot) != 0 ? 1 : 0;
  const auto is_found = [&](const Entry& entry) {
    NameBuffer buffer;
    return index.find(Name(entry.record.name(buffer))).record.line == entry.record.line;
  };
  const auto has_its_room = [&](const verifier::Difference::Lines& page) {
    const uint8_t* const room = index.room(page.index);
    return room != nullptr && *room == room_in(*page.now);
  };
  return used == directory.names_gained.size() &&
         std::ranges::all_of(directory.names_gained, is_found) &&
         std::ranges::all_of(directory.directory, has_its_room);
}

}  // namespace

bool is_name_index_sound(const Pool& pool, const arckfs_tables& tables, verifier::PageSet& seen,
                         const verifier::Difference& directory) {
  const uint64_t pointer = pool.inode_page(directory.inode).name_index;
  if (pointer == 0) return true;
  uint64_t pages = 0;
  bool is_each_once = true;
  verifier::for_each_page_of_index(pool, tables, directory.inode, [&](PageNumber page) {
    ++pages;
    is_each_once = seen.insert(page) && is_each_once;
  });
  if (!pool.usable(pointer) || pages == 0 || !is_each_once) return false;
  const auto& root = pool.at<arckfs_name_index>(PageNumber(pointer));
  const NameIndex index(pool, directory.inode, root);
  return has_its_pages(tables, directory.inode, index, root, pages) &&
         (root.complete == 0 ||
          (root.names == directory.names_gained.size() && lists_just(index, directory)));
}

}  // namespace arckfs_internal::admin
