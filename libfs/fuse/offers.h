// How a client has the mount find a regular file that the client has open, and that no path leads
// to. It looks up two names in the root, both too long to be a file's. The first holds the file's
// ticket and a random token, and is never found. The second holds only the token, and is found
// once, by the same user. So the name that inotify and /proc then show is of no use to anyone.
//
// The kernel checks the file's mode when it is opened, as it does for /proc/self/fd/N.
#pragma once

#include <arckfs/process.h>
#include <linux/limits.h>

#include <string>
#include <string_view>

#include "libfs/preload/fields.h"

namespace arckfs_internal {

inline constexpr std::string_view kOfferPrefix = ".arckfs-open-file-";

inline std::string offer_name(uint64_t token, const arckfs_ticket& ticket = {}) {
  std::string name(kOfferPrefix);
  preload::write_fields(name, token, ticket.opaque[0], ticket.opaque[1]);
  name.resize(NAME_MAX + 1, '.');
  return name;
}

inline bool is_offer_name(std::string_view name) {
  return name.size() > NAME_MAX && name.starts_with(kOfferPrefix);
}

// These two are for the server, and return 0 or a negative errno.
int look_up_offer(arckfs* fs, uid_t user, std::string_view name, arckfs_file** out);
// Unlike arckfs_import(), never takes over a process's locks. ENOENT if there is no such file.
int import_regular_file(arckfs* fs, const arckfs_ticket& ticket, bool path_only, arckfs_file** out);

}  // namespace arckfs_internal
