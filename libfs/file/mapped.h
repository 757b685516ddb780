// What a mapping needs of its file. Each function is one attempt, as call.h describes.
#pragma once

#include "corestate/index.h"
#include "libfs/client/call.h"

namespace arckfs_internal {

// ARCKFS_OP_MAP, for the file that is open at that entry.
int request_map(Call& call, Node& node, const arckfs_opened& entry, arckfs_map_request map);

// The pages of [first, end) that lie within the file, with holes as page 0. Only a settled file's
// are given: one that its writer has just added may hold another file's bytes past the end.
int find_mapped(Call& call, Node& node, PageIndex first, PageIndex end,
                std::vector<arckfs_extent>& runs);

// Makes durable what any process has stored through a mapping. Advances `first` as it goes.
int sync_mapped(Call& call, Node& node, PageIndex& first, PageIndex end);

}  // namespace arckfs_internal
