// The calls on attributes.
#include "libfs/file/attributes.h"

#include <unistd.h>

#include "libfs/api/paths.h"
#include "libfs/dir/names.h"

namespace arckfs_internal::libfs {
namespace {

int change(arckfs_file* dir, const char* path, int flags, const arckfs_attribute_change& change) {
  return with_path(
      dir, path, flags,
      [&](Call& call, Node& file, const Place& place) {
        if ((change.which & ARCKFS_SET_MODE) != 0 && S_ISLNK(file.type)) return fail(EOPNOTSUPP);
        const Outcome direct =
            change.which == ARCKFS_SET_MODE ? change_mode(call, place, file, change) : kDeclined;
        return direct != kDeclined ? direct : set_attributes(call, file, change);
      },
      change.which != ARCKFS_SET_TOUCH ? ARCKFS_TO_OWN : 0);
}

// Makes one of chown's ids the pool's. False if the user namespace does not map it.
bool translate(const controller::IdMap& map, uint32_t& id) {
  if (id == ARCKFS_UNCHANGED) return true;
  id = map.to_outside(id);
  return id != ARCKFS_NO_ID;
}

// Clamped to what 64 bits of nanoseconds hold: the years 1677 to 2262.
int64_t as_nanoseconds(const timespec& time) {
  if (time.tv_nsec == UTIME_NOW) return file_time_ns();
  const __int128 ns = static_cast<__int128>(time.tv_sec) * kNanosecondsPerSecond + time.tv_nsec;
  return static_cast<int64_t>(std::clamp<__int128>(ns, INT64_MIN, INT64_MAX));
}

bool is_valid(const timespec& time) {
  return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
         (time.tv_nsec >= 0 && time.tv_nsec < kNanosecondsPerSecond);
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_fstat(arckfs_file* file, struct stat* out) {
  return with_node(file, [&](Call& call, Node& node) {
    return out != nullptr ? get_attributes(call, node, *out) : fail(EFAULT);
  });
}

int arckfs_stat(arckfs_file* dir, const char* path, struct stat* out, int flags) {
  return with_path(dir, path, flags & ~AT_NO_AUTOMOUNT, [&](Call& call, Node& file) {
    return out != nullptr ? get_attributes(call, file, *out) : fail(EFAULT);
  });
}

int arckfs_access(arckfs_file* dir, const char* path, int mode, int flags) {
  if ((mode & ~(R_OK | W_OK | X_OK)) != 0) return -EINVAL;
  return with_node(dir, [&](Call& call, Node&) {
    if ((flags & ~(kPathFlags | AT_EACCESS)) != 0) return fail(EINVAL);
    Path walked(call, *dir, path);
    const Credentials& who = call.caller.credentials();
    if ((flags & AT_EACCESS) == 0 && who.is_set_id())
      call.caller.acting = &who.rights_of_this_thread().real;
    Node* file = nullptr;
    TRY(walked.to_file(flags & kPathFlags, file));
    return ReadScope::of_inode(call, *file, [&](const ReadScope&) {
      const int allowed = read_consistently(file->lock, [&] { return call.caller.allowed(*file); });
      return (allowed & mode) == mode ? kDone : fail(EACCES);
    });
  });
}

int arckfs_chmod(arckfs_file* dir, const char* path, mode_t mode, int flags) {
  return change(dir, path, flags, {ARCKFS_SET_MODE, mode, 0, 0, 0, 0});
}

int arckfs_chown(arckfs_file* dir, const char* path, uid_t uid, gid_t gid, int flags) {
  return with_path(dir, path, flags, [&](Call& call, Node& file) {
    arckfs_attribute_change change{ARCKFS_SET_OWNER, 0, uid, gid, 0, 0};
    if (const controller::UserNamespace* const space = call.caller.credentials().space) {
      if (call.caller.maps_have_come()) return kRetry;
      if (!translate(space->users, change.uid) || !translate(space->groups, change.gid)) {
        return fail(EINVAL);
      }
    }
    return set_attributes(call, file, change);
  });
}

int arckfs_utimens(arckfs_file* dir, const char* path, const timespec* times_or_null, int flags) {
  const timespec* times = times_or_null;
  if (times == nullptr || (times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW)) {
    return change(dir, path, flags, {ARCKFS_SET_TOUCH, 0, 0, 0, 0, 0});
  }
  const uint32_t which = (times[0].tv_nsec != UTIME_OMIT ? ARCKFS_SET_ATIME : 0) |
                         (times[1].tv_nsec != UTIME_OMIT ? ARCKFS_SET_MTIME : 0);
  if (which == 0) return 0;
  if (!is_valid(times[0]) || !is_valid(times[1])) {
    return with_path(dir, path, flags, [](Call&, Node&) { return fail(EINVAL); });
  }
  return change(dir, path, flags,
                {which, 0, 0, 0, as_nanoseconds(times[0]), as_nanoseconds(times[1])});
}
