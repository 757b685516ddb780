// Takes a path from the caller to a place or a file.
#pragma once

#include "libfs/api/parts.h"
#include "libfs/dir/walk.h"

namespace arckfs_internal::libfs {

inline constexpr int kPathFlags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

class Path {
 public:
  Path(Call& call, const arckfs_file& dir, const char* text)
      : walk(call, (dir.fs->options & ARCKFS_GRAFTED) != 0), dir_(dir), text_(text) {
    call.caller.acting = dir.acting;
  }

  Outcome to_place(Place& out) {
    Node* start = nullptr;
    std::string_view path;
    TRY(begin(start, path));
    return walk.to_place(*start, path, out);
  }

  // `flags` are kPathFlags. An empty path leaves the place with no directory.
  Outcome to_file(int flags, Node*& out) {
    Place place;
    return to_file(flags, out, place);
  }
  Outcome to_file(int flags, Node*& out, Place& place) {
    std::string_view path;
    TRY(begin(out, path));
    if (path.empty() && (flags & AT_EMPTY_PATH) != 0) return kDone;
    return walk.to_file(*out, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, out, place);
  }

  Walk walk;

 private:
  Outcome begin(Node*& start, std::string_view& path) {
    if (text_ == nullptr) return fail(EFAULT);
    start = dir_.node();
    if (start == nullptr) return fail(EIO);
    path = {text_, strnlen(text_, PATH_MAX)};
    if (path.size() == PATH_MAX) return fail(ENAMETOOLONG);
    return walk.consult(dir_.fs->resolver, start, path);
  }

  const arckfs_file& dir_;
  const char* const text_;
};

// Makes a call of attempt(call, file), on the file that a path names. If it takes one more
// argument, that is the place at which the file was found.
template <typename Attempt>
int64_t with_path(arckfs_file* dir, const char* path, int flags, Attempt attempt,
                  uint8_t needs = 0) {
  return with_node(dir, [&](Call& call, Node&) {
    if ((flags & ~kPathFlags) != 0) return fail(EINVAL);
    Node* file = nullptr;
    call.needs = needs;
    Path walked(call, *dir, path);
    Place place;
    const Outcome found = walked.to_file(flags, file, place);
    call.needs = 0;
    TRY(found);
    if constexpr (std::is_invocable_v<Attempt, Call&, Node&, const Place&>) {
      return attempt(call, *file, place);
    } else {
      return attempt(call, *file);
    }
  });
}

}  // namespace arckfs_internal::libfs
