// Decides whether a path leads into the pool, and follows it when it leads out again.
#pragma once

#include <string>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// One of a call's paths.
struct PathArgument {
  int directory;  // A descriptor, or AT_FDCWD.
  size_t index;   // Of the argument that holds the path.
  int flags = 0;  // Only AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH matter.
};

// Where a path enters the pool. Finding that out needs no Section.
struct Entrance {
  enum Kind {
    kNone,       // The path is the host's.
    kRoot,       // Through the directory at which the pool appears.
    kRelative,   // It starts at `directory`.
    kMagicLink,  // Through the link in /proc for `directory`.
  };

  // As `directory`, the file of the loaded program.
  static constexpr int kProgram = AT_FDCWD - 1;

  Kind kind = kNone;
  int directory = AT_FDCWD;
  const char* rest = nullptr;  // With kNone, the whole path; or null if the kernel will refuse it.

  explicit operator bool() const { return kind != kNone; }
  [[nodiscard]] bool ends_at_magic_link() const { return kind == kMagicLink && *rest == '\0'; }
};

// Whether the kernel could take the path: it can be read, and is not too long.
bool is_sound_path(const char* path);

// Goes by the path's text. host_links.h finds the ways in through symbolic links of the host.
Entrance find_entrance(int directory, const char* path, int flags);

// The files in /proc that the kernel would get wrong for this process.
enum class OwnFile : uint8_t { kNone, kProgram, kMounts, kMountInfo };
OwnFile own_file_at(const char* path);

// If the path is the link in /proc to a loaded program of the host, puts that program's path into
// the call and returns kAgain. Otherwise returns kPass. Not in a Section.
long leave_loader(Call& call, const PathArgument& argument);

// For a path with no entrance. Returns kPass; or kAgain, if it leads elsewhere than the kernel
// would take it; or the result of the call, having made it on the host. Not in a Section.
long on_host_path(Call& call, const PathArgument& argument);

// A path as libarckfs takes it. Lives inside a Section.
struct Place {
  explicit Place(const Entrance& entrance);
  Place(const Place&) = delete;
  ~Place() {
    if (working && held) this_process().directory.give_back(std::move(held));
  }

  int error = 0;  // If not zero, the rest is unset.
  arckfs_file* directory = nullptr;
  const char* path = nullptr;
  int flags = 0;  // AT_EMPTY_PATH, if the path ended at a magic link.
  FileRef held;
  bool working = false;  // It starts at the working directory.
};

// For a call that does not take the O_PATH descriptor at `index`: Linux acts as if it were closed.
long as_if_closed(Call call, size_t index);

// Puts another path in the call, and returns kAgain. In a Section.
long redirect(Call& call, const PathArgument& argument, const std::string& path);

// If the path leaves the pool, puts where it leads into the call and returns kAgain. Otherwise
// returns 0 or a negative errno.
long take_detour(Call& call, const PathArgument& argument, const Place& place);

// Runs `serve(const Place&)` in a Section if the path is in the pool; otherwise on_host_path().
template <typename Serve>
long on_path(Call& call, const PathArgument& argument, Serve serve) {
  const Entrance entrance = find_entrance(argument.directory, call[argument.index], argument.flags);
  if (!entrance) {
    return entrance.rest != nullptr && *entrance.rest != '\0' ? on_host_path(call, argument)
                                                              : kPass;
  }
  const Section section;
  const Place place(entrance);
  if (place.error != 0)
    return place.error == -EBADF ? leave_closed(entrance.directory) : place.error;
  const long result = serve(place);
  if (result != -EREMOTE) return result;
  // With no detour to take, someone has changed the path meanwhile, and it is worth another try.
  const long detour = take_detour(call, argument, place);
  return detour == 0 ? kAgain : detour;
}

// Fails with `error` if the path names a file in the pool, and as a lookup would if it names none.
long refuse_path(Call& call, const PathArgument& argument, int error);

// The file's absolute path as the program sees it. Returns 0 or a negative errno. In a Section.
int visible_path(arckfs_file* file, std::string& out);

}  // namespace arckfs_internal::preload
