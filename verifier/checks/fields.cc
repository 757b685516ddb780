// I1: the fields of an inode page hold values that a client can act on.
#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {

Rule check_fields(const arckfs_inode_page& now, mode_t type) {
  const uint64_t least = S_ISLNK(type) ? 1 : 0;
  const uint64_t most = S_ISREG(type) ? ARCKFS_MAX_FILE_BYTES : least * ARCKFS_SYMLINK_MAX;
  ARCKFS_REQUIRE(now.head.size >= least && now.head.size <= most, kBadSize);
  ARCKFS_REQUIRE(is_all_zero(now.spare, sizeof now.spare), kSpareBits);
  ARCKFS_REQUIRE(now.xattrs <= (may_have_xattrs(type) ? UINT32_MAX : 0), kBadEntry);
  return Rule::kNone;
}

Rule check_new_fields(const arckfs_inode_head& head, mode_t named_type) {
  const mode_t type = head.mode & S_IFMT;
  const bool device = S_ISCHR(type) || S_ISBLK(type);
  ARCKFS_REQUIRE(
      device || S_ISREG(type) || S_ISDIR(type) || S_ISLNK(type) || S_ISFIFO(type) || S_ISSOCK(type),
      kBadType);
  ARCKFS_REQUIRE(head.mode <= (S_IFMT | 07777) && (device || head.device == 0), kSpareBits);
  ARCKFS_REQUIRE(type == named_type, kWrongType);
  return Rule::kNone;
}

}  // namespace arckfs_internal::verifier
