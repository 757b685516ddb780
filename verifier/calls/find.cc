// Searches a settled directory for a client that may not read it.
#include "verifier/verifier.h"

namespace arckfs_internal {

int Verifier::find(arckfs_place& place) const {
  const DirectoryView directory(pool_, place.directory.inode);
  const Record found =
      place.inode == 0
          ? directory.find(Name({place.name, place.name_bytes}))
          : directory.find_if([&](Record record) { return record.word.inode() == place.inode; });
  if (!found) return -ENOENT;
  NameBuffer buffer;
  place.inode = found.word.inode();
  place.name_bytes = found.name(buffer).copy(place.name, sizeof place.name);
  return 0;
}

}  // namespace arckfs_internal
