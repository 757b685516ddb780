#include "frontends/intercept/dispatch/parent_listing.h"

#include <dirent.h>

#include <cstring>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {

// The name goes first in a listing, and takes none of the host's positions.
long list_after_climbing(Call& call) {
  constexpr size_t kHeadBytes = offsetof(dirent64, d_name);
  const std::string& name = settings->at_name;
  const size_t added = (kHeadBytes + name.size() + sizeof(long)) & -sizeof(long);
  char* const to = call[1];
  const unsigned room = call[2];
  const Identity parent = identify(AT_FDCWD, settings->at_parent.c_str());
  if (!parent || identify(call[0]) != parent || identify(AT_FDCWD, settings->at.c_str()) ||
      kernel(SYS_lseek, call[0], 0, SEEK_CUR) != 0 || room < added + sizeof(dirent64) ||
      !writable(to, added)) {
    has_climbed_out = false;
    return kPass;
  }
  struct stat root {};
  if (perform(SYS_stat, settings->at.c_str(), &root) < 0) return kPass;
  const long bytes = kernel(SYS_getdents64, call[0], to + added, room - added);
  if (bytes <= 0) return bytes;
  has_climbed_out = false;
  const dirent64 head{root.st_ino, 0, static_cast<uint16_t>(added), DT_DIR, {}};
  std::memcpy(to, &head, kHeadBytes);
  std::memcpy(to + kHeadBytes, name.c_str(), name.size() + 1);
  return to_word(added) + bytes;
}

}  // namespace arckfs_internal::preload
