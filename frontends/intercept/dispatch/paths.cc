// Recognises the ways into the pool. A path that has nothing to do with it costs no system call,
// unless one of its components has the same name as the directory at which the pool appears.
#include "frontends/intercept/dispatch/paths.h"

#include <linux/limits.h>

#include <charconv>
#include <cstring>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/host_links.h"
#include "frontends/intercept/dispatch/parent_listing.h"
#include "frontends/intercept/process/loaded_program.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

bool ends_component(char next) { return next == '/' || next == '\0'; }

// If `path` starts with the components of the absolute `prefix`, returns what follows them. As the
// kernel does, takes "//" and "/./" for "/". Passes null through.
const char* after(const char* path, const char* prefix) {
  if (path == nullptr) return nullptr;
  for (; *prefix != '\0'; ++prefix, ++path) {
    if (*path != *prefix) return nullptr;
    while (*path == '/' && (path[1] == '/' || (path[1] == '.' && path[2] == '/'))) {
      path += path[1] == '/' ? 1 : 2;
    }
  }
  return ends_component(*path) ? path : nullptr;
}

// The same, for a long prefix and a path of that length. Words that are equal are passed at once.
const char* after_long_prefix(const char* path, size_t length, const std::string& prefix) {
  constexpr size_t kWord = sizeof(uint64_t);
  const size_t most = std::min(length, prefix.size());
  size_t same = 0;
  while (same + kWord <= most && std::memcmp(path + same, &prefix[same], kWord) == 0) same += kWord;
  // A "/./" may have begun in the last two bytes.
  same -= std::min<size_t>(same, 2);
  return after(path + same, &prefix[same]);
}

// Likewise for one component that is a number.
const char* after_number(const char* path, int& number) {
  if (path == nullptr || *path != '/') return nullptr;
  path += std::strspn(path, "/");
  const auto [end, error] = std::from_chars(path, path + std::strlen(path), number);
  return error == std::errc() && number >= 0 && ends_component(*end) ? end : nullptr;
}

// False for most paths that are not in /dev, /etc or /proc. Two bytes must be readable.
bool may_be_special(const char* path) {
  return path[1] == 'd' || path[1] == 'e' || path[1] == 'p' || path[1] == '/' || path[1] == '.';
}

const char* after_own_proc_directory(const char* path) {
  path = after(path, "/proc");
  if (const char* rest = after(path, "/self")) return rest;
  if (const char* rest = after(path, "/thread-self")) return rest;
  int pid = 0;
  const char* rest = after_number(path, pid);
  return rest != nullptr && pid == kernel(SYS_getpid) ? rest : nullptr;
}

// Likewise for a link to one of this process's descriptors, or (AT_FDCWD) its working directory.
const char* after_magic_link(const char* path, int& descriptor) {
  if (!may_be_special(path)) return nullptr;
  if (const char* device = after(path, "/dev")) {
    descriptor = 0;
    for (const char* stream : {"/stdin", "/stdout", "/stderr"}) {
      if (const char* rest = after(device, stream)) return rest;
      ++descriptor;
    }
    return after_number(after(device, "/fd"), descriptor);
  }
  const char* own = after_own_proc_directory(path);
  descriptor = AT_FDCWD;
  if (const char* rest = after(own, "/cwd")) return rest;
  return after_number(after(own, "/fd"), descriptor);
}

bool is_all_of(const char* rest) { return rest != nullptr && *rest == '\0'; }

bool names_own_program(const char* path) {
  return may_be_special(path) && is_all_of(after(after_own_proc_directory(path), "/exe"));
}

bool in_pool(int directory) {
  const Process& process = this_process();
  return directory == AT_FDCWD ? !process.directory.empty() : process.descriptors.claims(directory);
}

[[gnu::noinline]] bool is_parent_of_pool(int directory, std::string_view path) {
  std::array<char, PATH_MAX> copy;
  if (path.size() >= copy.size()) return false;
  copy[path.copy(copy.data(), path.size())] = '\0';
  const Identity found = identify(directory, copy.data());
  return found && found == identify(AT_FDCWD, settings->at_parent.c_str());
}

// The pool's name in its parent, however the path got there.
const char* after_pool_name(int directory, const char* path) {
  const std::string& name = settings->at_name;
  for (const char* at = path;; ++at) {
    const long skipped = find_in_string(at, name[0], PATH_MAX);
    if (skipped < 0 || *(at += skipped) == '\0') return nullptr;
    const char* const rest = at == path || at[-1] == '/' ? after(at, name.c_str()) : nullptr;
    if (rest != nullptr && is_parent_of_pool(directory, {path, at})) return rest;
  }
}

Entrance through_root(const char* rest) {
  if (pool.leaves_paths_to_mount()) return {};
  return {Entrance::kRoot, AT_FDCWD, *rest != '\0' ? rest : "/"};
}

Entrance through_magic_link(int descriptor, const char* rest, int flags) {
  if (*rest == '\0' && (flags & AT_SYMLINK_NOFOLLOW) != 0) return {};
  const char* name = rest + std::strspn(rest, "/");
  return {Entrance::kMagicLink, descriptor, name != rest && *name == '\0' ? "." : name};
}

// For a sound path that starts neither in the pool nor with the pool's place.
[[gnu::noinline]] Entrance find_side_entrance(int directory, const char* path, int flags) {
  if (*path == '/') {
    int descriptor = 0;
    const char* const rest = after_magic_link(path, descriptor);
    if (rest != nullptr && in_pool(descriptor)) return through_magic_link(descriptor, rest, flags);
    if (loaded_program != nullptr && loaded_program->file && names_own_program(path)) {
      return through_magic_link(Entrance::kProgram, "", flags);
    }
  }
  const char* rest = after_pool_name(directory, path);
  return rest != nullptr ? through_root(rest) : Entrance{Entrance::kNone, directory, path};
}

}  // namespace

bool is_sound_path(const char* path) {
  const long length = string_length(path, PATH_MAX);
  return length >= 0 && length < PATH_MAX;
}

Entrance find_entrance(int directory, const char* path, int flags) {
  if (path == nullptr && (flags & AT_EMPTY_PATH) != 0) path = "";
  const long length = string_length(path, PATH_MAX);
  if (length < 0 || length >= PATH_MAX) return {};
  if (*path != '/') {
    if (in_pool(directory)) return {Entrance::kRelative, directory, path};
  } else if (const char* rest = after_long_prefix(path, length, settings->at)) {
    return through_root(rest);
  }
  return find_side_entrance(directory, path, flags);
}

OwnFile own_file_at(const char* path) {
  if (!readable(path, 2) || !may_be_special(path) || !is_sound_path(path)) return OwnFile::kNone;
  const char* const own = after_own_proc_directory(path);
  if (is_all_of(after(own, "/exe"))) return OwnFile::kProgram;
  if (is_all_of(after(own, "/mountinfo"))) return OwnFile::kMountInfo;
  const bool lists_mounts = is_all_of(after(own, "/mounts")) ||
                            is_all_of(after(path, "/proc/mounts")) ||
                            is_all_of(after(path, "/etc/mtab"));
  return lists_mounts ? OwnFile::kMounts : OwnFile::kNone;
}

long leave_loader(Call& call, const PathArgument& argument) {
  if (loaded_program == nullptr || (argument.flags & kNoFollow) != 0 ||
      own_file_at(call[argument.index]) != OwnFile::kProgram) {
    return kPass;
  }
  const Section section;
  const LoadedProgram& own = *loaded_program;
  if (identify(own.descriptor) == own.identity) {
    return redirect(call, argument, magic_link(own.descriptor));
  }
  // A file that has taken its name is another program.
  const bool has_name = identify(AT_FDCWD, own.path.c_str()) == own.identity;
  return redirect(call, argument, has_name ? own.path : magic_link(-1));
}

[[gnu::noinline]] long on_host_path(Call& call, const PathArgument& argument) {
  if (leave_loader(call, argument) == kAgain) return kAgain;
  return follow_host_paths(call, {&argument, 1});
}

Place::Place(const Entrance& entrance) : path(entrance.rest) {
  if (this_process().changed_user) {
    error = -EACCES;
    return;
  }
  if (entrance.kind == Entrance::kRoot) {
    error = pool.open_root();
    if (error == 0) directory = pool.root();
    return;
  }
  working = entrance.directory == AT_FDCWD;
  if (working) {
    held = this_process().directory.borrow();
  } else if (entrance.directory == Entrance::kProgram) {
    held = FileRef::share(loaded_program->file.shared());
  } else {
    held = descriptors().get(entrance.directory);
  }
  if (!held) {
    error = working || entrance.kind == Entrance::kMagicLink ? -ENOENT : -EBADF;
    return;
  }
  directory = held.get();
  if (entrance.ends_at_magic_link()) flags = AT_EMPTY_PATH;
}

[[gnu::noinline]] long leave_closed(int descriptor) {
  descriptors().release_spares();
  return descriptors().claims(descriptor) ? -EBADF : kPass;
}

long as_if_closed(Call call, size_t index) {
  call.arguments[index] = -1;
  return call.to_kernel();
}

[[gnu::noinline]] long take_detour(Call& call, const PathArgument& argument, const Place& place) {
  if (*place.path == '\0') return 0;
  // A slash makes other calls follow a last link, but never a rename.
  std::string asked = place.path;
  const bool slash = call.number == SYS_renameat2 && asked.size() > 1 && asked.back() == '/';
  while (slash && asked.size() > 1 && asked.back() == '/') asked.pop_back();
  std::string path(PATH_MAX, '\0');
  const ssize_t length =
      arckfs_path_outside(place.directory, asked.c_str(), argument.flags & AT_SYMLINK_NOFOLLOW,
                          path.data(), path.size());
  if (length <= 0) return length == -ERANGE ? -ENAMETOOLONG : length;
  path.resize(length);
  if (slash) path += '/';
  if (path.front() != '/') {
    path.replace(0, std::strlen("../"), settings->at_parent);
    // A last ".." is no name, and must not become one that can be removed or renamed.
    if (path.find_first_not_of('/', settings->at_parent.size()) == path.npos) {
      path += '.';
      has_climbed_out = true;
    }
  }
  return redirect(call, argument, path);
}

long redirect(Call& call, const PathArgument& argument, const std::string& path) {
  // The call's other path may own the first buffer.
  const bool first =
      call.detours[0] == nullptr || to_word(call.detours[0]) == call.arguments[argument.index];
  char*& buffer = call.detours[first ? 0 : 1];
  delete[] buffer;
  buffer = new char[path.size() + 1];
  std::memcpy(buffer, path.c_str(), path.size() + 1);
  call.arguments[argument.index] = to_word(buffer);
  return kAgain;
}

long refuse_path(Call& call, const PathArgument& argument, int error) {
  return on_path(call, argument, [&](const Place& place) {
    const int flags = (argument.flags & (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) | place.flags;
    struct stat status {};
    const int result = arckfs_stat(place.directory, place.path, &status, flags);
    return result < 0 ? result : -error;
  });
}

int visible_path(arckfs_file* file, std::string& out) {
  out.resize(PATH_MAX);
  const ssize_t length = arckfs_path(file, out.data(), out.size());
  if (length < 0) return length == -ERANGE ? -ENAMETOOLONG : static_cast<int>(length);
  out.resize(length > 1 ? length : 0);
  out.insert(0, settings->at);
  return 0;
}

}  // namespace arckfs_internal::preload
