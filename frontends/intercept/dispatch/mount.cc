#include "frontends/intercept/dispatch/mount.h"

#include <algorithm>

#include "frontends/intercept/dispatch/real_descriptors.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

static_assert(kUseMount == kAgain);

int path_in_mount(const Place& place, std::string& path) {
  if (const int error = visible_path(place.directory, path); error < 0) return error;
  if (*place.path != '\0') path.append("/").append(place.path);
  return 0;
}

bool uses_offset_or_flags(long number) {
  constexpr std::array kCalls{SYS_read,       SYS_readv,    SYS_preadv2, SYS_write,
                              SYS_writev,     SYS_pwrite64, SYS_pwritev, SYS_pwritev2,
                              SYS_getdents64, SYS_lseek,    SYS_fcntl,   SYS_ioctl};
  return std::ranges::count(kCalls, number) != 0;
}

// The mount would take the process for another owner, so its locks are still taken in the pool.
long lock_from_kernels_offset(const Call& call) {
  struct flock* const given = call[2];
  struct flock range = *given;
  const long offset = kernel(SYS_lseek, call.integer(0), 0, SEEK_CUR);
  if (offset < 0) return offset;
  if (__builtin_add_overflow(range.l_start, offset, &range.l_start)) return -EOVERFLOW;
  range.l_whence = SEEK_SET;
  const long result = perform(SYS_fcntl, call[0], call[1], &range);
  if (result < 0 || (call.integer(1) != F_GETLK && call.integer(1) != F_OFD_GETLK)) return result;
  if (range.l_type != F_UNLCK) *given = range;
  given->l_type = range.l_type;
  return result;
}

}  // namespace

[[gnu::noinline]] long follow_to_mount(Call& call) {
  if (!uses_offset_or_flags(call.number)) return libfs::kMovedToMount;
  const long error = on_descriptor(call[0], [&](FileRef& file) -> long {
    // Another thread has closed the file that the call was about.
    if (!libfs::has_moved(file.get())) return -EBADF;
    const libfs::Uninterruptible scope;
    return make_real(call[0], file) == 0 ? 0 : libfs::kMovedToMount;
  });
  if (error != 0) return error;
  if (call.number == SYS_fcntl && call.integer(1) != F_GETFL && call.integer(1) != F_SETFL) {
    return lock_from_kernels_offset(call);
  }
  const bool writes =
      call.number == SYS_write || call.number == SYS_writev || call.number == SYS_pwritev2;
  // An append leaves the offset at the size that the kernel last saw, plus what was written.
  if (writes && (kernel(SYS_fcntl, call.integer(0), F_GETFL) & O_APPEND) != 0) identify(call[0]);
  report_fall_back(call);
  return kPass;
}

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

[[gnu::noinline]] bool is_running(const Place& place, int flags) {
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
