// I3: the tree stays a tree, and link counts stay true.
//
// By itself a client may rename, move and remove the names of files, and rename a directory within
// its parent. It asks the verifier for anything else, so here a file gains names only under a
// permit, and a directory must end with the one that it had. That rules out cycles and lost
// subtrees.
#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {

Rule check_target(const arckfs_tables& tables, InodeNumber directory, CommitWord word) {
  const arckfs_inode_record& file = tables.inodes[word.inode()];
  ARCKFS_REQUIRE((file.mode & S_IFMT) == word.type(), kWrongType);
  ARCKFS_REQUIRE(!S_ISDIR(file.mode) || file.parent == directory, kDirectoryMoved);
  return Rule::kNone;
}

Rule check_same_type(CommitWord word, mode_t type) {
  ARCKFS_REQUIRE(word.type() == type, kWrongType);
  return Rule::kNone;
}

Rule check_link_changes(const arckfs_tables& tables, const LinkChanges& changes,
                        const Permits& permits, InodeNumber& culprit) {
  for (const auto& [inode, change] : changes) {
    culprit = inode;
    const int64_t room = int64_t{ARCKFS_LINK_MAX} - tables.inodes[inode].links;
    ARCKFS_REQUIRE(change <= 0 || (permits.contains(inode) && change <= room), kExtraName);
    ARCKFS_REQUIRE(change >= 0 || !S_ISDIR(tables.inodes[inode].mode), kDirectoryRemoved);
  }
  return Rule::kNone;
}

}  // namespace arckfs_internal::verifier
