// What the mount's server and the other programs of ArckFS say to each other, through the kernel.
#pragma once

#include <arckfs/process.h>
#include <linux/limits.h>
#include <sys/ioctl.h>

#include <string>
#include <string_view>

#include "frontends/common/fields.h"

namespace arckfs_internal::frontends {

// Extended attributes of the mount's root. The kernel lets anyone read those in "system.".
inline constexpr const char* kMountPoolXattr = "system.arckfs.pool";  // its canonical path
inline constexpr const char* kMountPidXattr = "system.arckfs.pid";    // of the server

// How a client has the mount find a regular file that the client has open, and that no path leads
// to. It looks up two names in the root, both too long to be a file's. The first holds the file's
// ticket and a random nonce, and is never found. The second holds only the nonce, and is found
// once, by the same user. So the name that inotify and /proc then show is of no use to anyone.
//
// The kernel checks the file's mode when it is opened, as it does for /proc/self/fd/N.
inline constexpr std::string_view kOfferPrefix = ".arckfs-open-file-";

inline std::string offer_name(uint64_t nonce, const arckfs_ticket& ticket = {}) {
  std::string name(kOfferPrefix);
  write_fields(name, nonce, ticket.opaque[0], ticket.opaque[1]);
  name.resize(NAME_MAX + 1, '.');
  return name;
}

inline bool is_offer_name(std::string_view name) {
  return name.size() > NAME_MAX && name.starts_with(kOfferPrefix);
}

// Has a descriptor of the mount write at the offset of a client's open file.
struct OffsetRequest {
  arckfs_ticket ticket;
  int64_t position;  // the kernel's
};

inline constexpr unsigned kShareOffset = _IOW(0xA7, 1, OffsetRequest);

}  // namespace arckfs_internal::frontends
