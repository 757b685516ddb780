// The working directory. While it is in the pool, the kernel's is the same one in the mount. With
// no mount it is parked in a directory that has been removed, so a relative path that bypasses the
// preload finds nothing and can create nothing.
#include "frontends/intercept/calls/directory.h"

#include <linux/limits.h>
#include <unistd.h>

#include "frontends/common/fields.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// ".." still works in a removed directory, so the parking place lies under more of them.
constexpr int kParkingDepth = 8;

long park_under(const char* temporary) {
  std::string path = std::string(temporary) + "/.arckfs-";
  frontends::write_fields(path, kernel(SYS_gettid), __builtin_ia32_rdtsc());
  long result = kernel(SYS_mkdir, path.c_str(), S_IRWXU);
  if (result < 0) return result;
  int depth = 1;
  for (; depth < kParkingDepth && kernel(SYS_mkdir, (path + "/d").c_str(), S_IRWXU) == 0; ++depth) {
    path += "/d";
  }
  if (depth == 1) kernel(SYS_chmod, path.c_str(), S_IRWXU);  // The umask may be why.
  result = kernel(SYS_chdir, path.c_str());
  for (; depth > 0; --depth, path.resize(path.size() - 2)) kernel(SYS_rmdir, path.c_str());
  return result;
}

long park() { return park_under("/dev/shm") == 0 ? 0 : park_under("/tmp"); }

// Moves the kernel's working directory to the same one in the mount. The result is checked, since
// the directory may have been renamed since its path was found.
bool enter_in_mount(arckfs_file* directory) {
  const libfs::Uninterruptible scope;
  std::string path;
  struct stat info {};
  return visible_path(directory, path) == 0 && arckfs_fstat(directory, &info) == 0 &&
         kernel(SYS_chdir, path.c_str()) == 0 &&
         identify(AT_FDCWD) == Identity{pool.mount_device(), info.st_ino};
}

long enter_pool_directory(arckfs_file* start, const char* path) {
  arckfs_file* opened = nullptr;
  if (const int error = arckfs_open(start, path, O_PATH | O_DIRECTORY, 0, &opened); error < 0) {
    return error;
  }
  FileRef directory = FileRef::wrap(opened);
  if (const int error = arckfs_access(opened, "", X_OK, AT_EMPTY_PATH | AT_EACCESS); error < 0) {
    return error;
  }
  Process& process = this_process();
  const Guard guard(process.lock);
  if (pool.mount_device() != 0 ? !enter_in_mount(opened) : process.directory.empty()) {
    if (const long error = park(); error < 0) return error;
  }
  directory = process.directory.put(std::move(directory));
  return 0;
}

long enter_host_directory(const Call& call) {
  Process& process = this_process();
  if (process.directory.empty()) return kPass;
  const Section section;
  FileRef left;
  const Guard guard(process.lock);
  const long result = call.to_kernel();
  if (result == 0) left = process.directory.put({});
  return result;
}

long change_by_path(Call& call) {
  const long result = on_path(call, {AT_FDCWD, 0}, [](const Place& place) {
    return enter_pool_directory(place.directory, place.flags == AT_EMPTY_PATH ? "." : place.path);
  });
  return result == kPass ? enter_host_directory(call) : result;
}

long change_by_descriptor(Call& call) {
  const long result =
      on_descriptor(call[0], [](FileRef& file) { return enter_pool_directory(file.get(), "."); });
  return result == kPass ? enter_host_directory(call) : result;
}

long get_path(Call& call) {
  if (this_process().directory.empty()) return kPass;
  const Section section;
  const FileRef directory = this_process().directory.get();
  if (!directory) return kPass;
  std::string path;
  if (const int error = visible_path(directory.get(), path); error < 0) return error;
  path += '\0';
  if (path.size() > static_cast<size_t>(call[1])) return -ERANGE;
  return writable(call[0], path.size()) ? static_cast<long>(path.copy(call[0], path.size()))
                                        : -EFAULT;
}

ROUTES kDirectoryRoutes = std::to_array<Route>({
    {SYS_chdir, change_by_path},
    {SYS_fchdir, change_by_descriptor},
    {SYS_getcwd, get_path},
});

}  // namespace

void leave_hidden_directory() {
  std::array<char, PATH_MAX> path;
  if (!this_process().directory.empty() || kernel(SYS_getcwd, path.data(), path.size()) < 0 ||
      path[0] != '/' || find_entrance(AT_FDCWD, path.data(), 0).kind != Entrance::kRoot) {
    return;
  }
  // If the pool has no such directory, it is as if the working directory had been removed.
  if (perform(SYS_chdir, path.data()) < 0 && !pool.leaves_paths_to_mount()) park();
}

}  // namespace arckfs_internal::preload
