// Takes a path from the caller to a place or a file.
#pragma once

#include "libfs/dir/walk.h"
#include "libfs/attachment/handles.h"

namespace arckfs_internal {

inline constexpr int kPathFlags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

class Path {
 public:
  Path(Call& call, const arckfs_file& dir, const char* text)
      : walk(call, (dir.fs->options & ARCKFS_GRAFTED) != 0), dir_(dir), text_(text) {
    call.acting = dir.acting;
  }

  int to_place(Place& out) {
    Node* start = nullptr;
    std::string_view path;
    if (const int error = begin(start, path)) return error;
    return walk.to_place(*start, path, out);
  }

  // `flags` are kPathFlags.
  int to_file(int flags, Node*& out) {
    std::string_view path;
    if (const int error = begin(out, path)) return error;
    if (path.empty() && (flags & AT_EMPTY_PATH) != 0) return 0;
    return walk.to_file(*out, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, out);
  }

  Walk walk;

 private:
  int begin(Node*& start, std::string_view& path) {
    if (text_ == nullptr) return -EFAULT;
    start = dir_.node();
    if (start == nullptr) return -EIO;
    path = {text_, strnlen(text_, PATH_MAX)};
    if (path.size() == PATH_MAX) return -ENAMETOOLONG;
    return walk.consult(dir_.fs->resolver, start, path);
  }

  const arckfs_file& dir_;
  const char* const text_;
};

// Runs attempt(call, file) on the file that a path names.
template <typename Attempt>
auto with_path(arckfs_file* dir, const char* path, int flags, Attempt attempt) {
  return with_node(dir, [&](Call& call, Node& start) -> decltype(attempt(call, start)) {
    if ((flags & ~kPathFlags) != 0) return -EINVAL;
    Node* file = nullptr;
    if (const int error = Path(call, *dir, path).to_file(flags, file)) return error;
    return attempt(call, *file);
  });
}

}  // namespace arckfs_internal
