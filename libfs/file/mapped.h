// What a mapping needs of its file. Each function is one attempt, as call.h describes.
#pragma once

#include "corestate/views/index.h"
#include "libfs/client/read_scope.h"

namespace arckfs_internal::libfs {

// ARCKFS_OP_MAP, for the file that is open at that entry.
Outcome request_map(Call& call, Node& node, const arckfs_opened& entry, arckfs_map_request map);

// The pages of [first, end) that lie within the file, with holes as page 0. Only a settled file's
// are given: one that its writer has just added may hold another file's bytes past the end.
Outcome find_mapped(Call& call, Node& node, PageIndex first, PageIndex end,
                    std::vector<arckfs_extent>& runs);

// Has the file's times moved for the stores that have been made through its mappings.
Outcome update_times(Call& call, const arckfs_handle& file, arckfs_sync_scope scope);

// Whether the verifier must know of a new modification time, to tell earlier stores from later.
inline bool may_have_mapped_stores(const Node& node, Lease lease) {
  return node.unflushed && lease.is_mapped();
}

// Makes durable what any process has stored through a mapping, and moves the times. Advances
// `first` as it goes.
Outcome sync_mapped(Call& call, Node& node, PageIndex& first, PageIndex end);

}  // namespace arckfs_internal::libfs
