#include "frontends/intercept/dispatch/mount.h"

#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

int path_in_mount(const Place& place, std::string& path) {
  if (const int error = visible_path(place.directory, path); error < 0) return error;
  if (*place.path != '\0') path.append("/").append(place.path);
  return 0;
}

}  // namespace

// The kernel's working directory is in the mount, but it knows nothing of the pool's descriptors.
long leave_to_mount(Call& call, const PathArgument& argument) {
  report_fall_back(call);
  const Entrance entrance = find_entrance(argument.directory, call[argument.index], argument.flags);
  if (entrance.directory == AT_FDCWD) return kPass;
  const Section section;
  const Place place(entrance);
  if (place.error != 0) return place.error;
  std::string path;
  const int error = path_in_mount(place, path);
  return error < 0 ? error : redirect(call, argument, path);
}

bool is_running(const Place& place, int flags) {
  struct stat status;
  std::string path;
  if (arckfs_stat(place.directory, place.path, &status, flags | place.flags) < 0 ||
      !S_ISREG(status.st_mode) || (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0 ||
      path_in_mount(place, path) < 0) {
    return false;
  }
  const long found = find_in_mount(path, {pool.mount_device(), status.st_ino});
  if (found < 0) return false;
  const long writer =
      kernel(SYS_open, magic_link(static_cast<int>(found)).c_str(), O_WRONLY | O_CLOEXEC);
  if (writer >= 0) kernel(SYS_close, writer);
  kernel(SYS_close, found);
  return writer == -ETXTBSY;
}

long find_in_mount(const std::string& path, const Identity& wanted) {
  const long found = kernel(SYS_open, path.c_str(), O_PATH | O_CLOEXEC);
  if (found < 0 || identify(static_cast<int>(found)) == wanted) return found;
  kernel(SYS_close, found);
  return -ENOENT;
}

}  // namespace arckfs_internal::preload
