// How a process's user and group ids relate to a pool's, which are those of the first user
// namespace.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "controller/abi/permission.h"

namespace arckfs_internal::controller {

// With the value 1, a process uses its own namespace's ids in the pool, untranslated. With the
// value "parent", it takes the parent namespace for the first, unchecked.
inline constexpr const char* kOwnIdsVariable = "ARCKFS_OWN_IDS";

// A uid_map or a gid_map.
struct IdMap {
  // As stat() shows an id: the overflow id if it is not mapped.
  uint32_t to_inside(uint32_t outside) const;
  // ARCKFS_NO_ID if the id is not mapped.
  uint32_t to_outside(uint32_t inside) const;
  arckfs_id_map view() const { return {ranges.data(), static_cast<uint32_t>(ranges.size())}; }

  std::vector<arckfs_id_range> ranges;
  uint32_t overflow = 65534;
};

// A process's user and group in the first namespace.
struct OwnIds {
  uint32_t uid;
  uint32_t gid;
};

// Never changed and never freed, so any thread may keep a pointer to one.
struct UserNamespace {
  // The calling process's. Null in the first namespace, where finding that out costs one stat().
  // `before` is what the process was before it entered, if that is known.
  static const UserNamespace* current(std::optional<OwnIds> before = std::nullopt);

  // A map is written once, at any time after the namespace is made.
  bool awaits_maps() const { return users.ranges.empty() || groups.ranges.empty(); }

  ino_t inode = 0;
  IdMap users;
  IdMap groups;
  arckfs_id_maps maps{};  // a view of those two
  std::string refusal;    // why the ids cannot be translated, or empty
};

}  // namespace arckfs_internal::controller
