// Extended attributes. Each function is one attempt, as call.h describes.
#pragma once

#include "corestate/views/xattrs.h"
#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

// `out` is all zeros if the file has none.
Outcome read_xattrs(Call& call, Node& node, XattrPage& out);
// Sets one, or with no value removes it. `how` may hold XATTR_CREATE and XATTR_REPLACE.
Outcome change_xattr(Call& call, Node& node, std::string_view name,
                     std::optional<std::string_view> value, int how);

}  // namespace arckfs_internal::libfs
