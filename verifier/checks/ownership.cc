// I4: the writer gave itself nothing that Linux would have refused it.
#include <algorithm>

#include "verifier/checks/checks.h"

namespace arckfs_internal::verifier {

Rule check_fixed_fields(const arckfs_inode_head& before, const arckfs_inode_head& now) {
  ARCKFS_REQUIRE(now.generation == before.generation && now.owner == before.owner &&
                     now.mode == before.mode && now.device == before.device,
                 kFixedField);
  return Rule::kNone;
}

// Supplementary groups do not count, because recovery would not know them. A client that wants one
// for a new file has the file adopted first, and then asks.
Rule check_creator(const Writer& writer, const arckfs_inode_head& head) {
  ARCKFS_REQUIRE(high_half(head.generation) == writer.serial, kForgedGeneration);
  if (writer.who.uid == 0) return Rule::kNone;
  const uint32_t gid = high_half(head.owner);
  ARCKFS_REQUIRE(low_half(head.owner) == writer.who.uid, kForgedOwner);
  ARCKFS_REQUIRE(gid == writer.who.gid || std::ranges::count(writer.inherited_gids, gid) != 0,
                 kForgedOwner);
  ARCKFS_REQUIRE(!S_ISCHR(head.mode) && !S_ISBLK(head.mode), kForgedDevice);
  return Rule::kNone;
}

Rule check_xattr_change(const Writer& writer, const arckfs_inode_record& file) {
  ARCKFS_REQUIRE(arckfs_sticky_allows_xattrs(&writer.who, file.mode, file.uid), kSticky);
  return Rule::kNone;
}

Rule check_removal(const Writer& writer, const arckfs_inode_record& directory,
                   const arckfs_inode_record& file) {
  ARCKFS_REQUIRE(arckfs_sticky_allows(&writer.who, directory.mode, directory.uid, file.uid),
                 kSticky);
  return Rule::kNone;
}

// The controller gives a permit only to the file's owner.
Rule check_new_mode(Permits& permits, uint64_t entry) {
  ARCKFS_REQUIRE(high_half(entry) <= ARCKFS_PLAIN_MODE_BITS, kSpareBits);
  const auto permit = permits.find(InodeNumber{low_half(entry)});
  ARCKFS_REQUIRE(permit != permits.end() && !std::exchange(permit->second, true), kNoPermit);
  return Rule::kNone;
}

// A shadow is given back when it is folded, unless a snapshot keeps the home page.
Rule check_reserve(const arckfs_tables& tables, const Difference& file, arckfs_data_policy policy) {
  const auto borrowed = [&](PageNumber page) { return arckfs_is_from_reserve(&tables, page); };
  const auto kept_for_good = [&](const Difference::Shadowed& page) {
    return policy == ARCKFS_COPY_FIRST && borrowed(shadow_of(page.entry.pages)) &&
           arckfs_owns(&tables, file.inode, ARCKFS_DATA, home_of(page.entry.pages));
  };
  const auto grown_by = [&](const Difference::Gained& page) {
    return !page.is_copy && borrowed(page.page);
  };
  const bool spent = borrowed(page_of(file.inode)) || std::ranges::any_of(file.gained, grown_by) ||
                     std::ranges::any_of(file.shadowed, kept_for_good);
  ARCKFS_REQUIRE(!spent, kReserveSpent);
  return Rule::kNone;
}

}  // namespace arckfs_internal::verifier
