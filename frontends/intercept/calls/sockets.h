// Keeps a socket's twin in step with its node. Inside a Section.
#pragma once

#include "frontends/intercept/calls/twins.h"
#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {

// Empty unless the path names a socket, whose status it then fetches.
FileRef find_socket(const Place& place, int flags, struct stat& status);

// Runs `change()`, which sets the mode or the owner of what the path names.
template <typename Change>
int change_access(const Place& place, int flags, Change change) {
  struct stat before;
  const FileRef node = find_socket(place, flags, before);
  const int result = change();
  if (node && result == 0) update_twin(node.get(), before.st_uid);
  return result;
}

// As arckfs_unlink(). Only a process that uses the pool's sockets pays for a look at the file.
int unlink_with_twin(const Place& place, int flags);

}  // namespace arckfs_internal::preload
