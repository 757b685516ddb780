// Random calls on modes, owners and times.
#include "tests/library/differential/actor.h"

namespace arckfs_test {
namespace {

// Every time that an actor sets is earlier than this, and the clock is later.
constexpr time_t kChosenTimesEnd = 1'000'000'000;

std::string describe_time(const timespec& time) {
  if (time.tv_sec >= kChosenTimesEnd) return "recent";
  return std::to_string(time.tv_sec) + '.' + std::to_string(time.tv_nsec);
}

}  // namespace

// Leaves out what is documented to differ: blocks, a directory's size, and the access time.
std::string Actor::describe(const struct stat& found) {
  return join("mode", octal(found.st_mode), "links", found.st_nlink, "owner", found.st_uid,
              found.st_gid, "size", S_ISDIR(found.st_mode) ? 0 : found.st_size, "device",
              found.st_rdev, "modified", describe_time(found.st_mtim), "changed",
              describe_time(found.st_ctim));
}

std::optional<struct stat> Actor::look_at(const Place& place) const {
  struct stat found {};
  if (side_.stat(place.dir, place.path, found, place.flags) < 0) return std::nullopt;
  return found;
}

std::optional<struct stat> Actor::foresee(const Place& place) const {
  return transcript_.remember([&] { return look_at(place); });
}

void Actor::stat() {
  const Place place = some_subject();
  struct stat found {};
  const int64_t returned = side_.stat(place.dir, place.path, found, place.flags);
  // Inode numbers differ between the sides, but not which of them are equal.
  const size_t slot = some_slot(Kind::kAny);
  const auto other = look_at(itself(slot));
  const bool same = other && other->st_ino == found.st_ino && other->st_dev == found.st_dev;
  note(join("stat", place), returned, join(describe(found), same ? "is" : "is not", slot));
}

void Actor::fstat() {
  const size_t slot = some_slot(Kind::kAny);
  struct stat found {};
  const int64_t returned = side_.fstat(slots_.at(slot), found);
  note(join("fstat", slot), returned, describe(found));
}

void Actor::access() {
  const Place place = some_subject();
  const int mode = static_cast<int>(random_.below(8)) & (setting_.executable ? ~0 : ~X_OK);
  const int flags = place.flags | random_.pick({0, AT_EACCESS});
  note(join("access", place, mode), side_.access(place.dir, place.path, mode, flags));
}

void Actor::chmod() {
  const Place place = some_subject();
  const mode_t mode = some_mode(random_.one_in(4) ? Kind::kFile : Kind::kDirectory);
  note(join("chmod", place, octal(mode)), side_.chmod(place.dir, place.path, mode, place.flags));
}

void Actor::chown() {
  constexpr auto kUnchanged = static_cast<uid_t>(-1);
  const Place place = some_subject();
  const uid_t uid = random_.one_in(2) ? kUnchanged : random_.pick(setting_.uids);
  const gid_t gid = random_.one_in(4) ? kUnchanged : random_.pick(setting_.gids);
  note(join("chown", place, static_cast<int>(uid), static_cast<int>(gid)),
       side_.chown(place.dir, place.path, uid, gid, place.flags));
}

void Actor::utimens() {
  const Place place = some_subject();
  std::array<timespec, 2> times{};
  for (timespec& time : times) {
    time.tv_sec = static_cast<time_t>(random_.below(2 * kChosenTimesEnd)) - kChosenTimesEnd;
    time.tv_nsec = random_.pick<int64_t>({0, 1, 999'999'999, 123'456'789, UTIME_NOW, UTIME_OMIT});
  }
  const bool given = !random_.one_in(6);
  const std::string how =
      given ? join(describe_time(times[0]), describe_time(times[1])) : std::string("now");
  const int64_t returned =
      side_.utimens(place.dir, place.path, given ? times.data() : nullptr, place.flags);
  // Walking a path changes the access times of its links on tmpfs.
  const auto found = look_at(place);
  const bool comparable = found && !S_ISLNK(found->st_mode) && times[0].tv_nsec != UTIME_OMIT;
  note(join("utimens", place, how), returned,
       comparable ? join("accessed", describe_time(found->st_atim)) : "");
}

void Actor::xattr() {
  const size_t slot = some_slot(random_.pick({Kind::kFile, Kind::kDirectory}));
  const Handle file = slots_.at(slot);
  const auto found = foresee(itself(slot));
  if (!setting_.xattrs || !found || (side_.get_flags(file) & O_PATH) != 0) return;
  const char* name = random_.pick({"user.a", "user.b", "user.a longer name"});
  const int how = random_.pick<int>({0, 0, XATTR_CREATE, XATTR_REPLACE});
  std::string value(random_.pick({0, 1, 700}), static_cast<char>(random_.between('a', 'z')));

  // These are documented to differ.
  const bool comparable = S_ISDIR(found->st_mode)
                              ? found->st_nlink != 0 && (found->st_mode & 0555) == 0555
                              : (found->st_mode & (S_ISUID | S_ISGID | 0444)) == 0444;
  if (comparable && random_.one_in(4)) {
    note(join("removexattr", slot, name), side_.removexattr(file, name));
  } else if (comparable) {
    note(join("setxattr", slot, name, value.size(), how), side_.setxattr(file, name, value, how));
  }
  if (comparable) note(join("listxattr", slot), side_.listxattr(file, {}));
  value.assign(random_.pick({0, 10, 1000}), '?');
  const int64_t returned = side_.getxattr(file, name, value);
  note(join("getxattr", slot, name, value.size()), returned, join(std::hash<std::string>()(value)));
}

void Actor::umask() {
  const auto mask = random_.pick<mode_t>({0, 0, 0, 002, 022, 027, 077});
  note(join("umask", octal(mask)), side_.umask(mask));
}

}  // namespace arckfs_test
