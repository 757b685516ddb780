// Finds the open files that clients offer, as frontends/common/mount_protocol.h describes.
#pragma once

#include <string_view>

#include "frontends/common/mount_protocol.h"

namespace arckfs_internal {

// These two return 0 or a negative errno.
int look_up_offer(arckfs* fs, uid_t user, std::string_view name, arckfs_file** out);
// Unlike arckfs_ticket_import(), never takes over a process's locks. ENOENT if there is no such
// file.
int import_regular_file(arckfs* fs, const arckfs_ticket& ticket, bool path_only, arckfs_file** out);

}  // namespace arckfs_internal
