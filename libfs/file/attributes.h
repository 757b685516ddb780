// Reads and changes a file's attributes. Each function is one attempt, as call.h describes.
#pragma once

#include <sys/stat.h>

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

Outcome get_attributes(Call& call, Node& node, struct stat& out);
Outcome set_attributes(Call& call, Node& node, const arckfs_attribute_change& change);

}  // namespace arckfs_internal::libfs
