// Calls that make, read, move and remove names.
#include <linux/fs.h>
#include <linux/limits.h>

#include "frontends/intercept/calls/child_mask.h"
#include "frontends/intercept/calls/io_buffers.h"
#include "frontends/intercept/calls/twins.h"
#include "frontends/intercept/dispatch/host_links.h"
#include "frontends/intercept/process/loaded_program.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// For calls that take a directory and a path, then arguments of 32 bits.
template <auto kFunction, size_t... kIndices>
long on_name(Call& call) {
  return on_path(call, {call[0], 1, kNoFollow}, [&](const Place& place) {
    const ChildMask mask;
    return kFunction(place.directory, place.path, static_cast<unsigned>(call[kIndices])...);
  });
}

long unlink_name(Call& call) {
  return on_path(call, {call[0], 1, kNoFollow},
                 [&](const Place& place) { return unlink_with_twin(place, call[2]); });
}

long make_symbolic_link(Call& call) {
  if (string_length(call[0], PATH_MAX) < 0) return kPass;
  return on_path(call, {call[1], 2, kNoFollow}, [&](const Place& place) {
    return arckfs_symlink(call[0], place.directory, place.path);
  });
}

// In a Section.
long give_link_text(const Call& call, const std::string& text) {
  return fill_buffer(call[2], call.integer(3), text.size(),
                     [&](char* to, size_t room) { return static_cast<long>(text.copy(to, room)); });
}

// What Linux shows for an open file: its path, or the one that it had.
int describe_open_file(arckfs_file* file, std::string& out) {
  const int error = visible_path(file, out);
  if (error < 0 && error != -ENOENT) return error;
  if (error == 0 && libfs::was_opened_as(file, std::string_view(out).substr(out.rfind('/') + 1))) {
    return 0;
  }
  const std::optional<std::string> former = libfs::path_before_removal(file);
  if (!former) return -ENOENT;
  out = settings->at + *former + " (deleted)";
  return 0;
}

long read_magic_link(Call& call, const Entrance& entrance) {
  const Section section;
  const Place place(entrance);
  if (place.error != 0) return place.error;
  std::string text;
  const int error = describe_open_file(place.directory, text);
  return error < 0 ? error : give_link_text(call, text);
}

long read_link(Call& call) {
  const char* path = call[1];
  if (call.integer(3) <= 0) return kPass;
  if (loaded_program != nullptr && own_file_at(path) == OwnFile::kProgram) {
    const Section section;
    std::string now;
    const FileRef& file = loaded_program->file;
    const bool is_known = file && describe_open_file(file.get(), now) == 0;
    return give_link_text(call, is_known ? now : loaded_program->path);
  }
  const Entrance entrance = find_entrance(call[0], path, 0);
  // /dev/stdout and its like are ordinary links to magic ones.
  if (entrance.ends_at_magic_link() && std::string_view(path).find("/std") == std::string::npos) {
    return read_magic_link(call, entrance);
  }
  return on_path(call, {call[0], 1, kNoFollow}, [&](const Place& place) {
    return fill_buffer(call[2], call.integer(3), PATH_MAX, [&](char* to, size_t room) {
      return arckfs_readlink(place.directory, place.path, to, room);
    });
  });
}

// Runs `serve(from, to)` if both paths are in the pool, and fails with EXDEV if only one is. Only
// `from` may be followed or empty.
template <typename Serve>
long on_two_paths(Call& call, int from_flags, Serve serve) {
  const std::array<PathArgument, 2> arguments{{{call[0], 1, from_flags}, {call[2], 3, kNoFollow}}};
  const std::array entrances{find_entrance(call[0], call[1], from_flags),
                             find_entrance(call[2], call[3], kNoFollow)};
  if (!entrances[0] && leave_loader(call, arguments[0]) == kAgain) return kAgain;
  if (!entrances[0] && !entrances[1]) return follow_host_paths(call, arguments);
  if (string_length(call[1], PATH_MAX) < 0 || string_length(call[3], PATH_MAX) < 0) return -EFAULT;
  const bool both = entrances[0] && entrances[1];
  if (!both) {
    const long entered = enter_by_link(call, arguments[entrances[0] ? 1 : 0]);
    if (entered != kPass) return entered;
  }
  const Section section;
  if (both) {
    const Place from(entrances[0]);
    const Place to(entrances[1]);
    if (from.error != 0 || to.error != 0) return from.error != 0 ? from.error : to.error;
    if (const long result = serve(from, to); result != -EREMOTE) return result;
  }
  long failure = both ? kAgain : -EXDEV;
  for (size_t index = 0; index < entrances.size(); ++index) {
    if (!entrances[index]) continue;
    const Place place(entrances[index]);
    const long detour = place.error != 0 ? place.error : take_detour(call, arguments[index], place);
    if (detour == kAgain) return kAgain;
    if (detour != 0) failure = detour;
  }
  return failure;
}

// These three find the faults that Linux reports before it compares two paths' mounts. Each path
// may be the pool's or the host's.
long check_exists(int directory, const char* path, int flags) {
  struct stat status;
  return perform(SYS_newfstatat, directory, path, &status, flags);
}

long check_parent(int directory, const char* path) {
  std::string_view parent(path);
  if (parent.empty() || parent.size() >= PATH_MAX) return check_exists(directory, path, 0);
  while (parent.size() > 1 && parent.ends_with('/')) parent.remove_suffix(1);
  std::array<char, PATH_MAX + 1> text{};
  text[parent.copy(text.data(), parent.rfind('/') + 1)] = '.';
  return check_exists(directory, text.data(), 0);
}

long check_vacant(int directory, const char* path) {
  const long found = check_exists(directory, path, kNoFollow);
  return found == 0 ? -EEXIST : found == -ENOENT ? check_parent(directory, path) : found;
}

// Whether on_two_paths() gave up before it had looked both paths up.
bool is_premature(long result) { return result == -EXDEV || result == -EBADF; }

long make_link(Call& call) {
  const int flags = call[4];
  if ((flags & ~(AT_EMPTY_PATH | AT_SYMLINK_FOLLOW)) != 0) return kPass;  // and be refused
  const int from_flags =
      (flags & AT_EMPTY_PATH) | ((flags & AT_SYMLINK_FOLLOW) != 0 ? 0 : kNoFollow);
  const long result = on_two_paths(call, from_flags, [&](const Place& from, const Place& to) {
    return arckfs_link(from.directory, from.path, to.directory, to.path, flags | from.flags);
  });
  if (!is_premature(result)) return result;
  if (const long error = check_exists(call[0], call[1], from_flags); error < 0) return error;
  const long error = check_vacant(call[2], call[3]);
  return error < 0 ? error : result;
}

long rename(Call& call) {
  const unsigned flags = call[4];
  const long result = on_two_paths(call, kNoFollow, [&](const Place& from, const Place& to) {
    return arckfs_rename(from.directory, from.path, to.directory, to.path, flags);
  });
  if (!is_premature(result)) return result;
  if (flags != RENAME_EXCHANGE && (flags & ~(RENAME_NOREPLACE | RENAME_WHITEOUT)) != 0)
    return -EINVAL;
  if (const long error = check_parent(call[0], call[1]); error < 0) return error;
  const long error = check_parent(call[2], call[3]);
  return error < 0 ? error : result;
}

ROUTES kNameRoutes = std::to_array<Route>({
    {SYS_mkdirat, on_name<arckfs_mkdir, 2>},
    {SYS_mknodat, on_name<arckfs_mknod, 2, 3>},
    {SYS_unlinkat, unlink_name},
    {SYS_symlinkat, make_symbolic_link},
    {SYS_readlinkat, read_link},
    {SYS_linkat, make_link},
    {SYS_renameat2, rename},
});

}  // namespace

}  // namespace arckfs_internal::preload
