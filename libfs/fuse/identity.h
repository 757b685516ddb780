// What the root of a mount says about itself, as extended attributes. The kernel lets anyone read
// those in "system.".
#pragma once

namespace arckfs_internal {

inline constexpr const char* kMountPoolXattr = "system.arckfs.pool";  // its canonical path
inline constexpr const char* kMountPidXattr = "system.arckfs.pid";    // of the server

}  // namespace arckfs_internal
