// Searches on behalf of a client that may not read what is searched: a settled directory for a
// name, or the pool for a path.
#include "verifier/ops/locate.h"
#include "verifier/ops/verifier.h"

namespace arckfs_internal::verifier {

int Verifier::find(arckfs_place& place) const {
  const DirectoryView directory(pool_, InodeNumber{place.directory.inode});
  const Record found =
      place.inode == 0
          ? find_settled(pool_, InodeNumber{place.directory.inode},
                         Name({place.name, place.name_bytes}))
                .record
          : directory.find_if([&](Record record) { return record.word.inode() == place.inode; });
  if (!found) return -ENOENT;
  NameBuffer buffer;
  place.inode = found.word.inode();
  place.name_bytes = found.name(buffer).copy(place.name, sizeof place.name);
  return 0;
}

int Verifier::locate(const arckfs_credentials& who, arckfs_location& location) const {
  const std::optional<std::string> path =
      verifier::locate(pool_, tables_.geometry, InodeNumber{location.inode}, &who);
  if (!path || location.from > path->size()) return -ENOENT;
  location.count = path->copy(location.bytes, sizeof location.bytes, location.from);
  return 0;
}

}  // namespace arckfs_internal::verifier
