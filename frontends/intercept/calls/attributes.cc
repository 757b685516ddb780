// Calls that read and set the attributes of a file, or of the pool.
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <utime.h>

#include <cstring>

#include "frontends/intercept/base/numbers.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/fifos.h"
#include "frontends/intercept/dispatch/mount_table.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

constexpr long kFileSystemType = 0x4b435241;  // "ARCK"
constexpr long kFlagsAreValid = 0x20;         // The kernel's ST_VALID.

// Nothing in a pool is mounted on demand, or cached.
constexpr int kIdleStatFlags = AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE;

// A file is the same one whichever way it is reached.
int as_in_mount(int result, struct stat* out) {
  if (result == 0 && pool.mount_device() != 0) out->st_dev = pool.mount_device();
  return result;
}

int stat_place(const Place& place, int flags, struct stat* out) {
  flags = (flags & ~kIdleStatFlags) | place.flags;
  return as_in_mount(arckfs_stat(place.directory, place.path, out, flags), out);
}

long stat_descriptor(Call& call) {
  if (may_be_fifo(call[0])) return stat_host_descriptor(call, call[1]);
  return on_descriptor(call[0], [&](FileRef& file) {
    struct stat* const out = call[1];
    return writable(out) ? as_in_mount(arckfs_fstat(file.get(), out), out) : -EFAULT;
  });
}

[[gnu::flatten]] long stat_at(Call& call) {
  if (may_mean_fifo(call, call[3])) return stat_host_descriptor(call, call[2]);
  return on_path(call, {call[0], 1, call[3]}, [&](const Place& place) {
    struct stat* const out = call[2];
    return stat_place(place, call[3], writable(out) ? out : nullptr);
  });
}

struct statx extend(const struct stat& status) {
  const auto time = [](const timespec& from) {
    statx_timestamp to{};
    to.tv_sec = from.tv_sec;
    to.tv_nsec = from.tv_nsec;
    return to;
  };
  struct statx out {};
  out.stx_mask = STATX_BASIC_STATS | STATX_MNT_ID;
  out.stx_mnt_id = mount_id_of_pool();
  out.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT;
  if (status.st_ino == libfs::root_inode(pool.fs())) {
    out.stx_attributes = STATX_ATTR_MOUNT_ROOT;
  }
  out.stx_blksize = status.st_blksize;
  out.stx_nlink = status.st_nlink;
  out.stx_uid = status.st_uid;
  out.stx_gid = status.st_gid;
  out.stx_mode = status.st_mode;
  out.stx_ino = status.st_ino;
  out.stx_size = status.st_size;
  out.stx_blocks = status.st_blocks;
  out.stx_atime = time(status.st_atim);
  out.stx_ctime = time(status.st_ctim);
  out.stx_mtime = time(status.st_mtim);
  out.stx_rdev_major = major(status.st_rdev);
  out.stx_rdev_minor = minor(status.st_rdev);
  out.stx_dev_major = major(status.st_dev);
  out.stx_dev_minor = minor(status.st_dev);
  return out;
}

long stat_host_descriptor_extended(Call& call) {
  struct statx* const out = call[4];
  const long result = call.to_kernel();
  struct stat status;
  if (result == 0 && may_be_pipe_of_twin(out->stx_mode) && stat_fifo(call, status)) {
    *out = extend(status);
  }
  return result;
}

long stat_extended(Call& call) {
  if (may_mean_fifo(call, call[2])) return stat_host_descriptor_extended(call);
  return on_path(call, {call[0], 1, call[2]}, [&](const Place& place) {
    struct statx* out = call[4];
    if ((call.integer(3) & STATX__RESERVED) != 0 ||
        (call.integer(2) & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE) {
      return -EINVAL;
    }
    struct stat status;
    if (const int error = stat_place(place, call[2], &status); error < 0) return error;
    if (!writable(out)) return -EFAULT;
    *out = extend(status);
    return 0;
  });
}

int describe_pool(struct statfs* out) {
  if (!writable(out)) return -EFAULT;
  struct statvfs pool_status {};
  if (const int error = arckfs_statvfs(pool.fs(), &pool_status); error < 0) return error;
  *out = {};
  out->f_type = kFileSystemType;
  out->f_bsize = pool_status.f_bsize;
  out->f_frsize = pool_status.f_frsize;
  out->f_blocks = pool_status.f_blocks;
  out->f_bfree = pool_status.f_bfree;
  out->f_bavail = pool_status.f_bavail;
  out->f_files = pool_status.f_files;
  out->f_ffree = pool_status.f_ffree;
  out->f_namelen = pool_status.f_namemax;
  out->f_flags = pool_status.f_flag | kFlagsAreValid | (pool.mount_device() == 0 ? ST_NOSUID : 0);
  std::memcpy(&out->f_fsid, &pool_status.f_fsid, sizeof(out->f_fsid));
  return 0;
}

long stat_pool_by_descriptor(Call& call) {
  return on_descriptor(call[0], [&](FileRef& /*file*/) { return describe_pool(call[1]); });
}

long stat_pool_by_path(Call& call) {
  return on_path(call, {AT_FDCWD, 0}, [&](const Place& place) {
    struct stat status;
    const int result = stat_place(place, 0, &status);
    return result < 0 ? result : describe_pool(call[1]);
  });
}

// For calls that take a directory, a path, the arguments at `kIndices`, and perhaps flags.
template <auto kFunction, bool kHasFlags, size_t... kIndices>
long by_path(Call& call) {
  if (call.arguments[1] == 0) return kPass;  // These take no null path, whatever their flags.
  const int flags = kHasFlags ? call.integer(2 + sizeof...(kIndices)) : 0;
  if (call.number != SYS_faccessat2 && may_mean_fifo(call, flags)) {
    return change_open_file(call[0], [&](FileRef& file) {
      return kFunction(file.get(), "", call[kIndices]..., flags);
    });
  }
  return on_path(call, {call[0], 1, flags}, [&](const Place& place) {
    const auto serve = [&] {
      return kFunction(place.directory, place.path, call[kIndices]..., flags | place.flags);
    };
    const bool only_asks = call.number == SYS_faccessat || call.number == SYS_faccessat2;
    return only_asks ? serve() : change_access(place, flags, serve);
  });
}

template <auto kFunction, size_t... kIndices>
long by_descriptor(Call& call) {
  return change_open_file(call[0], [&](FileRef& file) {
    return kFunction(file.get(), "", call[kIndices]..., AT_EMPTY_PATH);
  });
}

// With a null path, these calls mean the descriptor itself.
long set_times(Call& call, const PathArgument& argument, const timespec* times) {
  if (call.arguments[argument.index] == 0) {
    if (argument.flags != 0) return kPass;  // The kernel refuses that before it looks.
    return change_open_file(argument.directory, [&](FileRef& file) {
      return arckfs_utimens(file.get(), "", times, AT_EMPTY_PATH);
    });
  }
  if (may_mean_fifo(call, argument.flags)) {
    return change_open_file(argument.directory, [&](FileRef& file) {
      return arckfs_utimens(file.get(), "", times, argument.flags);
    });
  }
  return on_path(call, argument, [&](const Place& place) {
    return arckfs_utimens(place.directory, place.path, times, argument.flags | place.flags);
  });
}

long set_nanoseconds(Call& call) {
  const timespec* times = call[2];
  if (times != nullptr && !readable(times, 2 * sizeof(*times))) return kPass;
  // With nothing to set, Linux looks at no other argument.
  if (times != nullptr && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT) {
    return kPass;
  }
  return set_times(call, {call[0], 1, call[3]}, times);
}

long set_microseconds(Call& call) {
  const timeval* given = call[2];
  if (given == nullptr) return set_times(call, {call[0], 1}, nullptr);
  if (!readable(given, 2 * sizeof(*given))) return kPass;
  std::array<timespec, 2> times{};
  for (size_t index = 0; index < times.size(); ++index) {
    if (given[index].tv_usec < 0 || given[index].tv_usec >= 1'000'000) return -EINVAL;
    times[index] = {given[index].tv_sec, given[index].tv_usec * 1000};
  }
  return set_times(call, {call[0], 1}, times.data());
}

long set_seconds(Call& call) {
  const utimbuf* given = call[1];
  if (given == nullptr) return set_times(call, {AT_FDCWD, 0}, nullptr);
  if (!readable(given)) return kPass;
  const std::array<timespec, 2> times{{{given->actime, 0}, {given->modtime, 0}}};
  return set_times(call, {AT_FDCWD, 0}, times.data());
}

ROUTES kAttributeRoutes = std::to_array<Route>({
    {SYS_fstat, stat_descriptor},
    {SYS_newfstatat, stat_at},
    {SYS_statx, stat_extended},
    {SYS_fstatfs, stat_pool_by_descriptor},
    {SYS_statfs, stat_pool_by_path},
    {SYS_faccessat, by_path<arckfs_access, false, 2>},
    {SYS_faccessat2, by_path<arckfs_access, true, 2>},
    {SYS_fchmodat, by_path<arckfs_chmod, false, 2>},
    {kSysFchmodat2, by_path<arckfs_chmod, true, 2>},
    {SYS_fchownat, by_path<arckfs_chown, true, 2, 3>},
    {SYS_fchmod, by_descriptor<arckfs_chmod, 1>},
    {SYS_fchown, by_descriptor<arckfs_chown, 1, 2>},
    {SYS_utimensat, set_nanoseconds},
    {SYS_futimesat, set_microseconds},
    {SYS_utime, set_seconds},
});

}  // namespace

}  // namespace arckfs_internal::preload
