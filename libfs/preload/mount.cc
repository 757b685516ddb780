#include "libfs/preload/mount.h"

#include <linux/limits.h>

#include "libfs/fuse/identity.h"
#include "libfs/preload/settings.h"

namespace arckfs_internal::preload {

bool is_mounted() {
  std::array<char, PATH_MAX> served;
  const long bytes =
      kernel(SYS_getxattr, settings->at.c_str(), kMountPoolXattr, served.data(), served.size());
  return bytes > 0 && std::string_view(served.data(), bytes) == settings->pool;
}

// The kernel's working directory is in the mount, but it knows nothing of the pool's descriptors.
long leave_to_mount(Call& call, const PathArgument& argument) {
  const Entrance entrance = find_entrance(argument.directory, call[argument.index], argument.flags);
  if (entrance.directory == AT_FDCWD) return kPass;
  const Section section;
  const Place place(entrance);
  if (place.error != 0) return place.error;
  std::string path;
  if (const int error = visible_path(place.directory, path); error < 0) return error;
  if (*place.path != '\0') path.append("/").append(place.path);
  return redirect(call, argument, path);
}

}  // namespace arckfs_internal::preload
