// openat2()'s RESOLVE_* rules, within the pool.
#pragma once

#include <arckfs/arckfs.h>
#include <linux/openat2.h>

namespace arckfs_internal::preload {

inline bool follows_last_link(int open_flags) {
  return (open_flags & O_NOFOLLOW) == 0 && (open_flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
}

// As arckfs_open(). A path that would leave the pool gives EXDEV. Inside a Section.
int open_restricted(arckfs_file* start, const char* path, const open_how& how, arckfs_file** out);

}  // namespace arckfs_internal::preload
