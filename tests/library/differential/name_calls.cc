// Random calls that make, move, remove and list names.
#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <functional>
#include <set>

#include "tests/library/differential/actor.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {

void Actor::mkdir() {
  const Place place = some_place(Kind::kDirectory, Want::kAbsent);
  const mode_t mode = some_mode(Kind::kDirectory);
  note(join("mkdir", place, octal(mode)), side_.mkdir(place.dir, place.path, mode));
}

void Actor::mknod() {
  constexpr unsigned kMajorForLocalUse = 240;
  const Place place = some_place(Kind::kFile, Want::kAbsent);
  mode_t mode = some_mode(Kind::kFile);
  mode |= random_.pick<mode_t>({0, S_IFREG, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK, S_IFDIR, S_IFLNK});
  const dev_t device = makedev(kMajorForLocalUse, random_.pick({1U, 70000U}));
  note(join("mknod", place, octal(mode), device), side_.mknod(place.dir, place.path, mode, device));
}

void Actor::symlink() {
  const std::string target = some_path(Kind::kAny);
  const Place place = some_place(Kind::kLink, Want::kAbsent);
  note(join("symlink", quote(target), place), side_.symlink(target, place.dir, place.path));
}

void Actor::readlink() {
  const Place place = random_.one_in(5) ? some_subject() : some_place(Kind::kLink, Want::kPresent);
  std::string target(random_.pick<size_t>({2, PATH_MAX, PATH_MAX}), '?');
  const int64_t returned = side_.readlink(place.dir, place.path, target.data(), target.size());
  note(join("readlink", place, target.size()), returned, quote(target));
}

void Actor::link() {
  Place from = random_.one_in(3) ? some_subject() : some_place(Kind::kFile, Want::kPresent);
  const Place to = some_place(Kind::kFile, Want::kAbsent);
  const int flags = (from.flags & AT_EMPTY_PATH) |
                    ((from.flags & AT_SYMLINK_NOFOLLOW) != 0 ? 0 : AT_SYMLINK_FOLLOW);
  if (geteuid() != 0) {
    // Only what fs.protected_hardlinks allows.
    const auto found = foresee(from);
    if (found && found->st_uid != geteuid() && found->st_mode != (S_IFREG | 0666)) return;
  }
  note(join("link", from, to), side_.link(from.dir, from.path, to.dir, to.path, flags));
}

void Actor::unlink() {
  const Place place = some_place(random_.pick({Kind::kFile, Kind::kAny}), Want::kPresent);
  note(join("unlink", place), side_.unlink(place.dir, place.path, 0));
}

void Actor::rmdir() {
  const Place place = some_place(Kind::kDirectory, Want::kPresent);
  note(join("rmdir", place), side_.unlink(place.dir, place.path, AT_REMOVEDIR));
}

void Actor::rename() {
  const Kind kind = random_.pick({Kind::kFile, Kind::kDirectory, Kind::kAny});
  const Place from = some_place(kind, Want::kPresent);
  const Place to = some_place(random_.one_in(5) ? Kind::kAny : kind,
                              random_.pick({Want::kPresent, Want::kAbsent}));
  const unsigned flags =
      random_.pick({0, 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_EXCHANGE});
  const auto moved =
      foresee({from.slot, from.dir, from.path.substr(0, from.path.find_last_not_of('/') + 1),
               AT_SYMLINK_NOFOLLOW});
  const bool slash = from.path.ends_with('/') || to.path.ends_with('/');
  int64_t returned = side_.rename(from.dir, from.path, to.dir, to.path, flags);
  // The module hides what is above an unsearchable directory, so a second fault is named first.
  const int64_t unseen_loop = transcript_.remember([&] {
    const bool loop = in_kernel() && (returned == -EINVAL || returned == -ENOTEMPTY);
    return loop && (hides_an_ancestor(from) || hides_an_ancestor(to)) ? returned : 0;
  });
  if (unseen_loop != 0 && std::set<int64_t>{EACCES, EPERM, EISDIR, ENOTDIR}.contains(-returned)) {
    returned = unseen_loop;
  }
  // A file moved over its own ancestor, with a slash, has two faults. Kernels differ on the first.
  if (returned == -ENOTEMPTY && slash && moved && !S_ISDIR(moved->st_mode)) returned = -ENOTDIR;
  if (returned == -EINVAL && slash && flags == RENAME_EXCHANGE) returned = -ENOTDIR;
  note(join("rename", from, to, flags), returned);
}

// Any ancestor counts, although only one between the two names can hide their loop.
bool Actor::hides_an_ancestor(const Place& place) const {
  constexpr int kDeepest = 32;
  std::string above = place.path.substr(0, place.path.find_last_not_of('/') + 1);
  above.resize(above.rfind('/') + 1);
  for (int level = 0; level < kDeepest; ++level) above += "../";
  struct stat found {};
  return side_.stat(place.dir, above, found, 0) == -EACCES;
}

// Adds or removes enough names, of every length, for a directory to span pages and reuse lines.
void Actor::crowd() {
  const size_t slot = some_slot(Kind::kDirectory);
  const bool adding = random_.one_in(2);
  const uint64_t stride = random_.between(1, 3);
  std::string outcomes;
  for (uint64_t i = 0; i < 90; i += stride) {
    const std::string name = std::to_string(i) + std::string(i * 37 % (NAME_MAX - 1), 'n');
    outcomes += std::to_string(adding ? side_.mknod(slots_.at(slot), name, S_IFREG | 0666, 0)
                                      : side_.unlink(slots_.at(slot), name, 0));
  }
  note(join("crowd", slot, adding ? "adding" : "removing", stride), 0, quote(outcomes));
}

void Actor::readdir() {
  const size_t slot = some_slot(Kind::kDirectory);
  note(join("lseek", slot, 0, SEEK_SET), side_.lseek(slots_.at(slot), 0, SEEK_SET));
  note_listing(std::to_string(slot), slots_.at(slot));
}

// Notes each name with its type, and whether stat() gives the same inode. Returns them sorted,
// without "." and "..".
std::vector<std::string> Actor::note_listing(const std::string& subject, Handle dir) {
  constexpr size_t kLongestNote = 200;
  std::vector<uint64_t> buffer(random_.pick({sizeof(arckfs_dirent), size_t{4096}}) / 8);
  const char* packed = reinterpret_cast<const char*>(buffer.data());
  const bool check_inodes = random_.one_in(2);
  std::vector<std::string> names;
  std::vector<std::string> entries;
  int64_t filled = 0;
  while ((filled = side_.readdir(dir, buffer.data(), buffer.size() * 8)) > 0) {
    arckfs_dirent head{};
    for (int64_t at = 0; at < filled; at += head.bytes) {
      std::memcpy(&head, packed + at, offsetof(arckfs_dirent, name));
      const std::string name = packed + at + offsetof(arckfs_dirent, name);
      entries.push_back(quote(name) + ':' + std::to_string(head.type));
      if (name == "..") continue;  // the kernel's entry can point above the root
      const auto found = check_inodes ? look_at({0, dir, name, AT_SYMLINK_NOFOLLOW}) : std::nullopt;
      if (found && found->st_ino != head.inode) entries.back() += ":another-inode";
      if (name != ".") names.push_back(name);
    }
  }
  std::sort(names.begin(), names.end());
  std::sort(entries.begin(), entries.end());
  std::string all = std::to_string(entries.size());
  for (const std::string& entry : entries) all += ' ' + entry;
  if (all.size() > kLongestNote) {
    all = join(all.substr(0, kLongestNote), "... hash", std::hash<std::string>()(all));
  }
  note(join("readdir", subject), filled, all);
  return names;
}

}  // namespace arckfs_test
