// Puts one file through each check that needs no other.
#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {

void Difference::reset(InodeNumber number, mode_t mode) {
  inode = number;
  type = mode & S_IFMT;
  data_pages = metadata_pages = 0;
  gained.clear();
  lost.clear();
  missing.clear();
  shadowed.clear();
  changed.clear();
  new_modes.clear();
  directory.clear();
  names_gained.clear();
  names_lost.clear();
}

Rule check_file(const Source& source, const arckfs_inode_page* before, Difference& difference) {
  arckfs_inode_page now = source.pool.inode_page(difference.inode);
  difference.head = now.head;
  difference.xattrs = now.xattrs;
  if (before == nullptr) ARCKFS_ALSO(check_new_fields(now.head, difference.type));
  ARCKFS_ALSO(check_fields(now, difference.type));
  // fsck, which has no client, checks a directory's name index by itself.
  if (source.client || !S_ISDIR(difference.type)) {
    ARCKFS_REQUIRE(now.name_index == (before != nullptr ? before->name_index : 0), kSpareBits);
  }
  difference.is_linked = now.is_linked != 0;
  const bool has_modes = !is_all_zero(now.new_modes, sizeof now.new_modes);
  ARCKFS_REQUIRE(
      before != nullptr ? !has_modes || S_ISDIR(difference.type) : !has_modes && now.tally == 0,
      kSpareBits);
  if (has_modes)
    std::ranges::remove_copy(now.new_modes, std::back_inserter(difference.new_modes), 0U);
  ARCKFS_ALSO(check_pages(source, before, now, difference));
  if (!S_ISDIR(difference.type)) return Rule::kNone;
  return check_names(
      source.pool, before != nullptr ? NameIndex::of(source.pool, difference.inode) : std::nullopt,
      difference);
}

}  // namespace arckfs_internal::verifier
