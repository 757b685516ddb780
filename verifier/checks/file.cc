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
  ARCKFS_ALSO(check_pages(source, before, now, difference));
  return S_ISDIR(difference.type) ? check_names(difference) : Rule::kNone;
}

}  // namespace arckfs_internal::verifier
