// The calls on names.
#include "libfs/dir/names.h"

#include <cstdio>

#include "libfs/api/paths.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {
namespace {

int make(arckfs_file* dir, const char* text, Creation creation) {
  if (dir != nullptr && !S_ISLNK(creation.mode))
    creation.umask = thread_umask.value_or(dir->fs->umask);
  return with_node(dir, [&](Call& call, Node&) {
    Path path(call, *dir, text);
    Place place;
    TRY(path.to_place(place));
    TRY(check_vacant(path.walk, place, creation.mode));
    Node* made = nullptr;
    return create(call, place, creation, made);
  });
}

int check_same_pool(const arckfs_file* one, const arckfs_file* other) {
  if (one == nullptr || other == nullptr) return -EBADF;
  return one->fs == other->fs ? 0 : -EXDEV;
}

// The verifier cannot tell how a file with no name came by its group. Unless the caller or the
// directory could give it that group, it would give the file another as it linked it.
Outcome check_group_is_kept(Call& call, Node& file, const Node& directory) {
  TRY(need_to_read(call, file));
  const bool inherited = (directory.mode & S_ISGID) != 0 && directory.gid == file.gid;
  return file.links != 0 || inherited || arckfs_may_set_gid(&call.caller.who(), file.gid)
             ? kDone
             : fail(EXDEV);
}

ssize_t copy_text(std::string_view text, char* to, size_t room) {
  if (text.size() >= room) return -ERANGE;
  if (to == nullptr) return -EFAULT;
  to[text.copy(to, room)] = '\0';
  return static_cast<ssize_t>(text.size());
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_mkdir(arckfs_file* dir, const char* path, mode_t mode) {
  return make(dir, path, {S_IFDIR | (mode & 01777)});
}

int arckfs_mknod(arckfs_file* dir, const char* path, mode_t mode, dev_t device) {
  const mode_t type = (mode & S_IFMT) != 0 ? mode & S_IFMT : S_IFREG;
  const bool is_device = S_ISCHR(type) || S_ISBLK(type);
  if (S_ISDIR(type)) return -EPERM;
  if (!is_device && !S_ISREG(type) && !S_ISFIFO(type) && !S_ISSOCK(type)) return -EINVAL;
  return make(dir, path, {.mode = type | (mode & 07777), .device = is_device ? device : 0});
}

int arckfs_symlink(const char* target, arckfs_file* dir, const char* path) {
  if (target == nullptr) return -EFAULT;
  const std::string_view text(target, strnlen(target, ARCKFS_SYMLINK_MAX + 1));
  if (text.empty()) return -ENOENT;
  if (text.size() > ARCKFS_SYMLINK_MAX) return -ENAMETOOLONG;
  return make(dir, path, {.mode = S_IFLNK | 0777, .contents = text});
}

ssize_t arckfs_readlink(arckfs_file* dir, const char* path, char* to, size_t room) {
  if (room == 0) return -EINVAL;
  return with_path(dir, path, kPathFlags, [&](Call& call, Node& link) {
    if (!S_ISLNK(link.type)) return *path == '\0' ? fail(ENOENT) : fail(EINVAL);
    return to != nullptr ? read_link(call, link, to, room) : fail(EFAULT);
  });
}

int arckfs_link(arckfs_file* from_dir, const char* from, arckfs_file* to_dir, const char* to,
                int flags) {
  if ((flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) != 0) return -EINVAL;
  if (const int error = check_same_pool(from_dir, to_dir)) return error;
  const int path_flags =
      (flags & AT_EMPTY_PATH) | ((flags & AT_SYMLINK_FOLLOW) != 0 ? 0 : AT_SYMLINK_NOFOLLOW);
  bool first = false;
  const int failure =
      with_path(from_dir, from, path_flags, [&](Call& call, Node& file, const Place& found) {
        Path path(call, *to_dir, to);
        Place place;
        TRY(path.to_place(place));
        TRY(check_vacant(path.walk, place, S_IFREG));
        first = &file == from_dir->node() && (from_dir->status() & arckfs_file::kLinkable) != 0;
        TRY(first ? check_group_is_kept(call, file, *place.directory) : kDone);
        return link(call, found, file, place, first);
      });
  if (failure == 0 && first) from_dir->change_status(arckfs_file::kLinkable, 0);
  return failure;
}

int arckfs_unlink(arckfs_file* dir, const char* path, int flags) {
  if ((flags & ~AT_REMOVEDIR) != 0) return -EINVAL;
  return with_node(dir, [&](Call& call, Node&) {
    Path walked(call, *dir, path);
    Place place;
    TRY(walked.to_place(place));
    return flags != 0 ? remove_directory(call, place) : unlink(call, place);
  });
}

int arckfs_rename(arckfs_file* from_dir, const char* from, arckfs_file* to_dir, const char* to,
                  unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) return -EINVAL;
  if (const int error = check_same_pool(from_dir, to_dir)) return error;
  return with_node(from_dir, [&](Call& call, Node&) {
    Path from_path(call, *from_dir, from);
    Path to_path(call, *to_dir, to);
    Place from_place;
    Place to_place;
    TRY(from_path.to_place(from_place));
    TRY(to_path.to_place(to_place));
    return rename(call, from_place, to_place, flags);
  });
}

ssize_t arckfs_path(arckfs_file* file, char* to, size_t room) {
  std::string path;
  const int error = with_node(
      file, [&](Call& call, Node& node) { return find_path(call, node, file->own, path); });
  return error != 0 ? error : copy_text(path, to, room);
}

ssize_t arckfs_path_outside(arckfs_file* dir, const char* path, int flags, char* to, size_t room) {
  if ((flags & ~kPathFlags) != 0) return -EINVAL;
  return with_node(dir, [&](Call& call, Node&) {
    Path walked(call, *dir, path);
    Node* file = nullptr;
    const Outcome found = walked.to_file(flags, file);
    if (found == fail(EREMOTE)) return Outcome(copy_text(walked.walk.outside(), to, room));
    return found == kRetry || found == fail(EUCLEAN) ? found : kDone;
  });
}
