// Random arguments. Names are few, so that calls meet each other's files; each kind of file has its
// usual names, so that many calls succeed; and sizes gather at the edges of the format.
#include <climits>

#include "tests/library/differential/actor.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {

std::string Actor::some_name(Kind kind) {
  if (random_.one_in(16)) return random_.pick({".", ".."});
  if (random_.one_in(150)) return std::string(NAME_MAX + 1, 'x');
  if (kind == Kind::kAny || random_.one_in(10)) {
    kind = random_.pick({Kind::kFile, Kind::kFile, Kind::kDirectory, Kind::kLink});
  }
  if (kind == Kind::kDirectory) return random_.pick({"d", "d", "e", "e", "c"});
  if (kind == Kind::kLink) return random_.pick({"l", "m"});
  // A line of a directory record holds 56 bytes of the name.
  if (random_.one_in(6)) return std::string(random_.pick<size_t>({56, 57, NAME_MAX}), 'x');
  return random_.pick({"f", "f", "g", "h"});
}

std::string Actor::some_path(Kind kind) {
  if (random_.one_in(100)) return random_.pick({"", "/", "//"});
  std::string path = random_.one_in(10) ? "/" : "";
  for (int depth = random_.pick({0, 0, 0, 0, 1, 1, 1, 2, 2, 3}); depth > 0; --depth) {
    path += some_name(random_.one_in(12) ? Kind::kLink : Kind::kDirectory);
    path += random_.one_in(20) ? "//" : "/";
  }
  path += some_name(kind);
  if (random_.one_in(16)) path += '/';
  if (random_.one_in(150)) {
    const size_t length = random_.pick<size_t>({PATH_MAX - 1, PATH_MAX});
    path = '.' + std::string(length - path.size() - 1, '/') + path;
  }
  return path;
}

// An open slot, usually of that kind; the root's when none is found.
size_t Actor::some_slot(Kind kind) {
  if (random_.one_in(20)) kind = Kind::kAny;
  const size_t first = kind == Kind::kFile ? kFirstFileSlot : 0;
  const size_t last = kind == Kind::kDirectory ? kFirstFileSlot - 1 : kSlots - 1;
  for (size_t tries = 0; tries < kSlots; ++tries) {
    const size_t slot = random_.between(first, last);
    if (slots_.at(slot).is_open()) return slot;
  }
  return 0;
}

// Whether a file of that kind is there, or whether one could be made there.
bool Actor::suits(const Place& place, Kind kind, Want want) const {
  const auto found = look_at({place.slot, place.dir, place.path, AT_SYMLINK_NOFOLLOW});
  if (want == Want::kAbsent) {
    const std::string parent = place.path.substr(0, place.path.rfind('/') + 1);
    return !found && look_at({place.slot, place.dir, parent + '.'}).has_value();
  }
  if (!found || place.path.ends_with('.')) return false;
  return kind == Kind::kAny || (S_ISREG(found->st_mode) && kind == Kind::kFile) ||
         (S_ISDIR(found->st_mode) && kind == Kind::kDirectory) ||
         (S_ISLNK(found->st_mode) && kind == Kind::kLink);
}

// Usually the first of several that suits; sometimes whatever comes.
Actor::Place Actor::some_place(Kind kind, Want want) {
  std::vector<Place> places(random_.one_in(4) ? 1 : 12);
  for (Place& place : places) {
    const size_t slot = random_.one_in(2) ? 0 : some_slot(Kind::kDirectory);
    place = {slot, slots_.at(slot), some_path(kind)};
  }
  return places.at(transcript_.remember([&] {
    size_t chosen = 0;
    while (chosen + 1 < places.size() && !suits(places.at(chosen), kind, want)) ++chosen;
    return chosen;
  }));
}

Actor::Place Actor::some_subject() {
  if (random_.one_in(4)) return itself(some_slot(Kind::kAny));
  Place place = some_place(Kind::kAny, Want::kPresent);
  if (random_.one_in(3)) place.flags = AT_SYMLINK_NOFOLLOW;
  return place;
}

// Never both sticky and writable by all, where fs.protected_symlinks would have a say.
mode_t Actor::some_mode(Kind kind) {
  const auto allowed = [&](mode_t mode) {
    return setting_.write_without_read ? mode : mode | (mode & (S_IWGRP | S_IWOTH)) << 1;
  };
  if (random_.one_in(12)) return allowed(static_cast<mode_t>(random_.below(01000)));
  if (kind == Kind::kDirectory) {
    return allowed(
        random_.pick<mode_t>({0777, 0777, 0777, 0775, 0755, 01775, 01775, 02777, 03775, 0733}));
  }
  return random_.pick<mode_t>({0666, 0666, 0666, 0777, 0664, 0644, 0600, 0444, 04777, 02777});
}

off_t Actor::some_offset() {
  if (random_.one_in(60)) return -2;
  if (random_.one_in(2)) return static_cast<off_t>(random_.below(random_.pick({200U, 20000U})));
  // Where the index gains a level, and where a leaf of it ends.
  constexpr off_t kSecondLevel = 512 * kKiB;
  constexpr off_t kThirdLevel = kSecondLevel + 256 * kMiB;
  const auto edge = random_.pick<off_t>({0, 4 * kKiB, 64 * kKiB, kSecondLevel, kSecondLevel, kMiB,
                                         kSecondLevel + kMiB, kThirdLevel, kThirdLevel + kMiB,
                                         128 * kGiB, kThirdLevel + 128 * kGiB});
  const auto reach = random_.pick<off_t>({0, 0, 1, 100, 9000});
  const auto shift = static_cast<off_t>(random_.below(2 * static_cast<uint64_t>(reach) + 1));
  return std::max<off_t>(edge - reach + shift, 0);
}

size_t Actor::some_length() {
  if (random_.one_in(50)) {
    return random_.one_in(2) ? random_.between(1, 3) * kMiB : random_.between(kMiB, 3 * kMiB);
  }
  if (random_.one_in(3)) return random_.pick<size_t>({0, 1, 63, 64, 65, 4096, 8192, 65536});
  return random_.between(1, random_.pick({130U, 130U, 5000U, 20000U, 200000U}));
}

// Flags for opening a file that exists.
int Actor::some_access() {
  int flags = random_.pick({O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_RDONLY, O_WRONLY});
  if (random_.one_in(8)) flags |= O_APPEND;
  if (random_.one_in(10)) flags |= O_TRUNC;
  if (random_.one_in(20)) flags |= random_.pick({O_NONBLOCK, O_DSYNC, O_SYNC, O_CLOEXEC, O_PATH});
  return flags;
}

}  // namespace arckfs_test
