// Opens files. The number is reserved first, so an open that fails with EMFILE creates nothing.
#include <linux/openat2.h>

#include <cstring>

#include "frontends/intercept/calls/child_mask.h"
#include "frontends/intercept/calls/fifos.h"
#include "frontends/intercept/calls/size_limit.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

bool follows_last_link(int flags) {
  return (flags & O_NOFOLLOW) == 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
}

// Gives a descriptor to what `open(arckfs_file**)` opens.
template <typename Open>
long open_descriptor(int flags, Open open) {
  Descriptors& table = descriptors();
  const int descriptor = table.reserve();
  if (descriptor < 0) return descriptor;
  arckfs_file* file = nullptr;
  const ChildMask mask;
  if (const int error = open(&file); error < 0) {
    table.unreserve(descriptor);
    return error;
  }
  table.install(descriptor, FileRef::wrap(file), (flags & O_CLOEXEC) != 0);
  return descriptor;
}

bool would_change_running_program(const Place& place, int flags) {
  return pool.mount_device() != 0 && (flags & (O_ACCMODE | O_TRUNC)) != 0 &&
         (flags & (O_PATH | O_EXCL | O_DIRECTORY)) == 0 &&
         is_running(place, follows_last_link(flags) ? 0 : kNoFollow);
}

int open_place(const Place& place, int flags, mode_t mode, arckfs_file** out) {
  if (would_change_running_program(place, flags)) return -ETXTBSY;
  if (place.flags != AT_EMPTY_PATH)
    return arckfs_open(place.directory, place.path, flags, mode, out);
  return (flags & O_TMPFILE) == O_TMPFILE ? arckfs_open(place.directory, ".", flags, mode, out)
                                          : arckfs_reopen(place.directory, flags, out);
}

PathArgument path_to_open(const Call& call, int flags) {
  return {call[0], 1, follows_last_link(flags) ? 0 : AT_SYMLINK_NOFOLLOW};
}

// Runs `open(int flags)`, which gives ENXIO for a FIFO, a socket or a device that the caller may
// open. Such a file is then found again, with O_PATH.
template <typename Open>
long open_any_type(Call& call, int flags, Open open) {
  const long result = open(flags);
  if (result != -ENXIO) [[likely]] {
    return result;
  }
  const long node = open(O_PATH | O_CLOEXEC | (flags & O_NOFOLLOW));
  if (node == -ENOENT) return kAgain;  // It has gone meanwhile, and the call may create it.
  return node < 0 ? node : open_special(call, static_cast<int>(node), flags);
}

long open_with(Call& call, int given_flags, mode_t mode) {
  const long result = open_any_type(call, given_flags, [&](int flags) {
    return on_path(call, path_to_open(call, flags), [&](const Place& place) {
      return open_descriptor(
          flags, [&](arckfs_file** out) { return open_place(place, flags, mode, out); });
    });
  });
  return result == kPass ? pass_without_spares(call) : result;
}

[[gnu::flatten]] long open_at(Call& call) { return open_with(call, call[2], call[3]); }

// Whether the rules allow the part of the path that comes before the pool.
int check_approach(const Call& call, const Entrance& entrance, const open_how& how) {
  if (entrance.kind == Entrance::kRelative) return 0;
  if (entrance.kind == Entrance::kMagicLink) return -ELOOP;
  // Entering the pool crosses a mount, and a confined walk could not be followed back out.
  if ((how.resolve & (RESOLVE_NO_XDEV | RESOLVE_IN_ROOT)) != 0) return -EXDEV;
  const std::string_view path = static_cast<const char*>(call[1]);
  std::string approach(path.substr(
      0, path.ends_with(entrance.rest) ? path.size() - std::strlen(entrance.rest) : path.size()));
  approach.resize(approach.rfind('/') + 1);
  approach += '.';
  const open_how probe{O_PATH | O_CLOEXEC, 0, how.resolve};
  const long parent = kernel(SYS_openat2, call.integer(0), approach.c_str(), &probe, sizeof(probe));
  if (parent >= 0) kernel(SYS_close, parent);
  return parent >= 0 || parent == -ENOENT ? 0 : static_cast<int>(parent);
}

long open_confined(Call& call, const Entrance& entrance, const open_how& how, int flags) {
  const Section section;
  if (const int error = check_approach(call, entrance, how); error < 0) return error;
  const Place place(entrance);
  if (place.error != 0) return place.error == -EBADF ? leave_closed(call[0]) : place.error;
  if (would_change_running_program(place, flags)) return -ETXTBSY;
  const std::string rest = (entrance.kind == Entrance::kRoot ? "." : "") + std::string(place.path);
  return open_descriptor(flags, [&](arckfs_file** out) {
    return libfs::open_restricted(place.directory, rest.c_str(), flags, how.mode, how.resolve, out);
  });
}

long open_at2(Call& call) {
  const open_how* how = call[2];
  if (static_cast<size_t>(call[3]) < sizeof(*how) || !readable(how)) return kPass;
  const int flags = static_cast<int>(how->flags);
  const char* path = call[1];
  const bool rooted = (how->resolve & RESOLVE_IN_ROOT) != 0 && is_sound_path(path) && *path == '/';
  Entrance entrance = find_entrance(call[0], rooted ? "." : path, path_to_open(call, flags).flags);
  if (!entrance) return pass_without_spares(call);
  if (rooted) entrance.rest = path;

  // The kernel checks the arguments before it finds the path empty. A kernel that lacks the call
  // gives ENOSYS.
  const long checked = kernel(SYS_openat2, AT_FDCWD, "", how, call.arguments[3]);
  if (checked != -ENOENT) return checked;
  // A flag in the upper half is newer than this library, and must not be ignored.
  if (how->flags > UINT32_MAX) return -EINVAL;
  if ((how->resolve & RESOLVE_CACHED) != 0) return -EAGAIN;
  if (how->resolve == 0 ||
      (how->resolve == RESOLVE_NO_MAGICLINKS && entrance.kind != Entrance::kMagicLink)) {
    return open_with(call, flags, how->mode);
  }
  return open_any_type(call, flags,
                       [&](int tried) { return open_confined(call, entrance, *how, tried); });
}

long truncate_path(Call& call) {
  return on_path(call, {AT_FDCWD, 0}, [&](const Place& place) -> long {
    if (call.arguments[1] < 0) return -EINVAL;
    arckfs_file* file = nullptr;
    const int opened = open_place(place, O_WRONLY, 0, &file);
    if (opened < 0) return opened == -ENXIO ? -EINVAL : opened;
    const FileRef closer = FileRef::wrap(file);
    struct stat info {};
    if (const int error = arckfs_fstat(file, &info); error < 0) return error;
    const long refusal = check_size_limit(info.st_size, call[1]);
    return refusal != kPass ? refusal : arckfs_ftruncate(file, call[1]);
  });
}

ROUTES kOpenRoutes = std::to_array<Route>({
    {SYS_openat, open_at},
    {SYS_openat2, open_at2},
    {SYS_truncate, truncate_path},
});

}  // namespace

}  // namespace arckfs_internal::preload
