#include "frontends/intercept/dispatch/host_links.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <charconv>

#include "frontends/intercept/base/numbers.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call_site.h"
#include "frontends/intercept/dispatch/mount_table.h"
#include "frontends/intercept/dispatch/plain_paths.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// ---- The hidden directory, as it was at the program's first call on a host path ----

enum class Hidden : uint8_t { kUnknown, kAbsent, kEmpty, kOccupied, kMounted };

constinit std::atomic<Hidden> hidden_state{Hidden::kUnknown};
// Stored before the state is.
constinit std::atomic<uint64_t> hidden_device{0};
constinit std::atomic<uint64_t> hidden_inode{0};

bool is_empty_directory(const char* path) {
  const long directory = kernel(SYS_openat, AT_FDCWD, path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (directory < 0) return false;
  constexpr long kBytesOfDots = 48;  // The entries "." and "..". Any third makes more.
  std::array<dirent64, 2> entries;
  const long bytes = kernel(SYS_getdents64, directory, entries.data(), sizeof(entries));
  kernel(SYS_close, directory);
  return bytes == kBytesOfDots;
}

[[gnu::cold, gnu::noinline]] Hidden examine_hidden() {
  const char* const at = settings->at.c_str();
  struct stat status {};
  const long error = kernel(SYS_newfstatat, AT_FDCWD, at, &status, kNoFollow);
  hidden_device = status.st_dev;
  hidden_inode = status.st_ino;
  return hidden_state = error == -ENOENT || error == -ENOTDIR ? Hidden::kAbsent
                        : is_mounted()                        ? Hidden::kMounted
                        : is_empty_directory(at)              ? Hidden::kEmpty
                                                              : Hidden::kOccupied;
}

Hidden hidden() {
  const Hidden known = hidden_state.load(std::memory_order_acquire);
  return known != Hidden::kUnknown ? known : examine_hidden();
}

bool is_hidden(const Identity& found) { return found == Identity{hidden_device, hidden_inode}; }

// The program's own seccomp filter may punish calls that the program would not have made. So none
// is added, unless there is a hidden directory to keep the program out of.
bool leaves_links_alone(Hidden state) {
  return is_under_strict_filter() && (state == Hidden::kAbsent || state == Hidden::kMounted);
}

bool has_hidden_directory() { return hidden() == Hidden::kEmpty || hidden() == Hidden::kOccupied; }

// ---- Walking a path ----

constexpr int kCreatingFlags = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);

constinit std::atomic<bool> lacks_openat2{false};

// As openat(), but gives ELOOP at any link; or ENOSYS.
template <typename Make>
long open_without_links(const Call& open, Make make) {
  // openat2() refuses the flags that openat() ignores.
  constexpr unsigned kKnownFlags = 037777703;
  constexpr unsigned kPathFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  unsigned flags = open[2];
  if (lacks_openat2.load(std::memory_order_relaxed) || is_filtered() ||
      (flags & ~kKnownFlags) != 0) {
    return -ENOSYS;
  }
  if ((flags & O_PATH) != 0) flags &= kPathFlags;
  const bool creates = (flags & kCreatingFlags) != 0;
  const open_how how{flags, creates ? open.integer(3) & ALLPERMS : 0U, RESOLVE_NO_SYMLINKS};
  const long result = make(Call{
      SYS_openat2, {open.arguments[0], open.arguments[1], to_word(&how), sizeof(how)}, open.slot});
  if (result == -ENOSYS) lacks_openat2 = true;
  return result;
}

// False only if the kernel meets no link. Nothing can be opened with these flags.
[[gnu::noinline]] bool may_meet_link(int directory, const char* path, bool follows) {
  if (std::strchr(path, '/') == nullptr) return follows && *path != '\0';
  const Call probe{SYS_openat,
                   {directory, to_word(path), O_DIRECTORY | O_WRONLY | (follows ? 0 : O_NOFOLLOW)}};
  const long error = open_without_links(probe, [](const Call& call) {
    return arckfs_preload_kernel(call.number, call.arguments.data());
  });
  return error != -ENOENT && error != -ENOTDIR && error != -EISDIR && error != -EACCES;
}

// The path to a link, whose own name starts at `name`.
struct HostLink {
  std::string path;
  size_t name;
};

// The text of such a link in /proc only describes where it leads.
bool is_magic(int directory, const HostLink& link) {
  constexpr off_t kSizeOfDescriptorLink = 64;
  const std::string_view name = std::string_view(link.path).substr(link.name);
  const bool may_be =
      name == "cwd" || name == "exe" || name == "root" || (name[0] >= '0' && name[0] <= '9');
  struct stat status {};
  if (!may_be || kernel(SYS_newfstatat, directory, link.path.c_str(), &status, kNoFollow) < 0) {
    return false;
  }
  return status.st_size == 0 ||
         (status.st_size == kSizeOfDescriptorLink && (status.st_mode & ACCESSPERMS) != ACCESSPERMS);
}

// The pool descriptor that such a link stands for, or -1.
int pool_descriptor_at(int directory, const HostLink& link) {
  int descriptor = -1;
  std::from_chars(&link.path[link.name], link.path.data() + link.path.size(), descriptor);
  const bool is_own = descriptors().claims(descriptor) &&
                      identify(directory, link.path.c_str()) == identify(descriptor);
  return is_own ? descriptor : -1;
}

bool is_error_of_lookup(long error) {
  return error == -ENOENT || error == -ENOTDIR || error == -EACCES || error == -ELOOP ||
         error == -ENAMETOOLONG || error == -EBADF;
}

// Linux follows no link on a nosymfollow mount, and may refuse another user's in a sticky
// directory.
bool kernel_would_follow(int directory, const HostLink& link) {
  struct stat status {};
  const long error = kernel(SYS_newfstatat, directory, link.path.c_str(), &status, 0);
  if (error != -EACCES) return error != -ELOOP;
  const std::string parent = link.path.substr(0, link.name);
  return kernel(SYS_newfstatat, directory, parent.c_str(), &status, AT_EMPTY_PATH) == 0 &&
         (status.st_mode & S_ISVTX) == 0;
}

// Replaces links in `path` by their targets until it names the pool, and then returns kAgain. What
// comes before a link stays as it was written, so ".." means what it does to the kernel. If the
// walk is `rooted`, an absolute link starts at the call's directory.
long splice_links(const PathArgument& argument, bool follows, bool rooted, std::string& path) {
  const int directory = argument.directory;
  std::vector<HostLink> met;
  std::string target(PATH_MAX, '\0');
  for (size_t start = 0; met.size() < kMostRounds;) {
    start = path.find_first_not_of('/', start);
    if (start == path.npos) break;
    const size_t end = std::min(path.find('/', start), path.size());
    if (!follows && path.find_first_not_of('/', end) == path.npos) break;
    HostLink link{path.substr(0, end), start};
    const long bytes =
        kernel(SYS_readlinkat, directory, link.path.c_str(), target.data(), PATH_MAX);
    // The kernel could go on, but must not if that may take it into the hidden directory.
    if (bytes <= 0 && bytes != -EINVAL) {
      return bytes < 0 && !is_error_of_lookup(bytes) && has_hidden_directory() ? bytes : kPass;
    }
    if (bytes == -EINVAL || is_magic(directory, link)) {
      const int descriptor = bytes > 0 ? pool_descriptor_at(directory, link) : -1;
      if (descriptor >= 0) {
        path.replace(0, end, magic_link(descriptor));
        return kAgain;
      }
      start = end;
      continue;
    }
    met.push_back(std::move(link));
    if (target.front() == '/') start = 0;
    path.replace(start, end - start, target, 0, bytes);
    if (rooted && path.front() == '/') path.insert(0, ".");
    if (path.size() >= PATH_MAX) return has_hidden_directory() ? -ENAMETOOLONG : kPass;
    if (find_entrance(directory, path.c_str(), follows ? 0 : kNoFollow)) {
      const auto is_allowed = [&](const HostLink& each) {
        return kernel_would_follow(directory, each);
      };
      return std::ranges::all_of(met, is_allowed) ? kAgain : kPass;
    }
    if (!may_meet_link(directory, path.c_str(), follows)) break;
  }
  return kPass;
}

// A slash at the end makes a call follow a last link, unless it acts on the name itself.
bool follows_last(const Call& call, const PathArgument& argument) {
  if ((argument.flags & kNoFollow) == 0) return true;
  switch (call.number) {
    case SYS_bind:
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_renameat2:
    case SYS_symlinkat:
    case SYS_unlinkat:
      return false;
    default:
      return !(call.number == SYS_linkat && argument.index == 3) &&
             std::string_view(static_cast<const char*>(call[argument.index])).ends_with('/');
  }
}

[[gnu::noinline]] long walk_links(Call& call, const PathArgument& argument) {
  const Section section;
  std::string path = static_cast<const char*>(call[argument.index]);
  const long result = splice_links(argument, follows_last(call, argument), false, path);
  if (result != kAgain) return result;
  call.reported = false;
  return redirect(call, argument, path);
}

// ---- When to walk ----

// ENOTDIR and ENXIO come from the stand-in of a pool descriptor, as by a link to /dev/stdout.
bool found_nothing(long result) {
  return result == -ENOENT || result == -ENOTDIR || result == -ENXIO;
}

// Whether a stat that succeeded may have described the hidden directory, or a stand-in.
bool found_substitute(long number, const Arguments& arguments, Hidden state) {
  if (number == SYS_newfstatat) {
    const auto* const found = from_word<const struct stat*>(arguments[2]);
    return S_ISSOCK(found->st_mode) ||
           (state == Hidden::kEmpty && is_hidden({found->st_dev, found->st_ino}));
  }
  if (number != SYS_statx) return false;
  const auto* const found = from_word<const struct statx*>(arguments[4]);
  return S_ISSOCK(found->stx_mode) ||
         (state == Hidden::kEmpty &&
          is_hidden({makedev(found->stx_dev_major, found->stx_dev_minor), found->stx_ino}));
}

enum class PathUse : uint8_t {
  kStat,  // Its result shows if it reached an empty hidden directory, or is the same as the pool's.
  kRead,  // It changes nothing.
  kChange,  // It fails if its path leads nowhere.
  kSet,     // The same; but it would succeed on a stand-in, if a link led to that.
  kOpen,
  kOther,  // Its handler has more to do with a host path.
};

PathUse use_of(const Call& call) {
  switch (call.number) {
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_readlinkat:
      return PathUse::kStat;
    case SYS_faccessat:
    case SYS_faccessat2:
      return call.integer(2) == F_OK ? PathUse::kStat : PathUse::kRead;
    case SYS_statfs:
    case SYS_getxattr:
    case SYS_lgetxattr:
    case SYS_listxattr:
    case SYS_llistxattr:
      return PathUse::kRead;
    case SYS_linkat:
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_renameat2:
    case SYS_symlinkat:
    case SYS_unlinkat:
    case SYS_lsetxattr:
    case SYS_lremovexattr:
      return PathUse::kChange;
    case SYS_fchmodat:
    case kSysFchmodat2:
    case SYS_fchownat:
    case SYS_utime:
    case SYS_futimesat:
    case SYS_utimensat:
    case SYS_setxattr:
    case SYS_removexattr:
      return descriptors().end() != 0 ? PathUse::kSet : PathUse::kChange;
    case SYS_openat:
    case SYS_openat2:
      return PathUse::kOpen;
    default:
      return PathUse::kOther;
  }
}

long enter_by_any_link(Call& call, std::span<const PathArgument> arguments) {
  for (const PathArgument& argument : arguments) {
    if (const long result = enter_by_link(call, argument); result != kPass) return result;
  }
  return kPass;
}

// ---- Opening ----

// glibc 2.41 and later make each call that can be cancelled at one "syscall; ret". Earlier ones
// have made cancellation asynchronous already, and an open that cannot be cancelled must stay so.
[[gnu::always_inline]] inline long make_open(const Call& call) {
  constexpr uint8_t kReturn = 0xc3;
  const uint8_t* const after = after_site_of(call);
  return after != nullptr && *after == kReturn ? wait_in_kernel(call) : call.to_kernel();
}

// Makes the open, and looks for a link afterwards.
[[gnu::always_inline]] inline long open_then_walk(Call& call, const PathArgument& argument,
                                                  Hidden state) {
  const long result = make_open(call);
  if (result >= 0 && state == Hidden::kEmpty && is_hidden(identify(static_cast<int>(result)))) {
    const long entered = walk_links(call, argument);
    if (entered == kPass) return result;
    kernel(SYS_close, result);
    return entered;
  }
  const long entered = found_nothing(result) ? enter_by_link(call, argument) : kPass;
  return entered == kAgain ? kAgain : result;
}

PathArgument path_of_open(const Call& call, uint64_t flags) {
  const bool stops =
      (flags & O_NOFOLLOW) != 0 || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  return {call[0], 1, stops ? kNoFollow : 0};
}

// A rewritten path would not be the one that the caller's rules were meant for. So under a rule
// that confines the walk, a link into the pool is refused.
[[gnu::noinline]] long open_by_rules(Call& call) {
  const open_how* const how = call[2];
  if (!readable(how)) return kPass;
  const PathArgument argument = path_of_open(call, how->flags);
  if (how->resolve == 0 && leave_loader(call, argument) == kAgain) return kAgain;
  if ((how->resolve & RESOLVE_NO_SYMLINKS) != 0 || !is_sound_path(call[1])) return kPass;
  if ((how->resolve & RESOLVE_IN_ROOT) != 0) {
    if (!has_hidden_directory()) return kPass;
    const Section section;
    std::string path = std::string("./") + static_cast<const char*>(call[1]);
    return splice_links(argument, follows_last(call, argument), true, path) != kPass ? -EXDEV
                                                                                     : kPass;
  }
  if ((how->resolve & (RESOLVE_BENEATH | RESOLVE_NO_XDEV)) != 0) {
    return enter_by_link(call, argument) != kPass ? -EXDEV : kPass;
  }
  const long table =
      how->resolve == 0 ? open_mount_table(call[1], static_cast<int>(how->flags)) : kPass;
  return table != kPass ? table : enter_by_link(call, argument);
}

}  // namespace

[[gnu::noinline]] long enter_by_link(Call& call, const PathArgument& argument) {
  const char* const path = call[argument.index];
  if (!is_sound_path(path) || leaves_links_alone(hidden()) ||
      !may_meet_link(argument.directory, path, follows_last(call, argument))) {
    return kPass;
  }
  return walk_links(call, argument);
}

[[gnu::flatten]] long follow_host_paths(Call& call, std::span<const PathArgument> arguments) {
  const PathUse use = use_of(call);
  if (use == PathUse::kOpen) return kPass;
  const Hidden state = hidden();
  if (leaves_links_alone(state) || (state == Hidden::kMounted && use <= PathUse::kRead)) {
    return kPass;
  }
  const bool walks_after = state == Hidden::kAbsent
                               ? use != PathUse::kOther && use != PathUse::kSet
                               : state == Hidden::kEmpty && use == PathUse::kStat;
  if (!walks_after || is_filtered()) return enter_by_any_link(call, arguments);
  const long result = call.to_kernel();
  if (result == 0 ? !found_substitute(call.number, call.arguments, state) : !found_nothing(result))
    return result;
  return enter_by_any_link(call, arguments) == kAgain ? kAgain : result;
}

[[gnu::flatten]] __attribute__((no_stack_protector)) bool suits_short_way(const Frame& frame) {
  const auto number = static_cast<int>(frame.number);
  const auto directory = static_cast<int>(frame.arguments[0]);
  const auto* const path = from_word<const char*>(frame.arguments[1]);
  const Process& process = main_process;
  const bool is_right_kind = number == SYS_openat
                                 ? !process.descriptors.has_spares() &&
                                       (frame.arguments[2] & (kCreatingFlags | O_TRUNC)) == 0
                                 : number == SYS_newfstatat || number == SYS_statx;
  if (!is_right_kind || hidden_state.load(std::memory_order_relaxed) != Hidden::kAbsent ||
      !libfs::covered_regions.empty() || !readable(path)) {
    return false;
  }
  const bool is_relative_to_pool =
      *path != '/' &&
      (directory == AT_FDCWD ? !process.directory.empty() : process.descriptors.claims(directory));
  return !is_relative_to_pool && !process.has_strict_filter.load(std::memory_order_relaxed) &&
         is_plain_path(path, settings->at_name);
}

[[gnu::flatten]] __attribute__((no_stack_protector)) bool is_last_word(const Frame& frame,
                                                                       long result) {
  return result >= 0
             ? !found_substitute(static_cast<int>(frame.number), frame.arguments, Hidden::kAbsent)
             : !found_nothing(result);
}

[[gnu::flatten]] long take_short_way(Frame* frame, long (*usual_way)(Frame*)) {
  if (!suits_short_way(*frame)) return usual_way(frame);
  const auto number = static_cast<int>(frame->number);
  const long* const words = frame->arguments.data();
  long result = 0;
  if (number == SYS_openat) {
    // Word by word: wider loads would wait for the pushes that built the frame.
    const volatile long* const each = words;
    result = make_open({number, {each[0], each[1], each[2], each[3]}, frame->slot});
  } else {
    result = arckfs_preload_kernel(number, words);
  }
  if (is_last_word(*frame, result)) return arckfs_preload_return(result);
  const bool is_in_doubt = result >= 0 || may_meet_link(static_cast<int>(words[0]),
                                                        from_word<const char*>(words[1]), true);
  return is_in_doubt ? usual_way(frame) : result;
}

[[gnu::noinline]] long open_on_host(Call& call) {
  if (call.number == SYS_openat2) return open_by_rules(call);
  const int flags = call[2];
  if (const long table = open_mount_table(call[1], flags); table != kPass) return table;
  const Hidden state = hidden();
  const bool changes = (flags & (kCreatingFlags | O_TRUNC)) != 0;
  if (leaves_links_alone(state) || (state == Hidden::kMounted && !changes)) return kPass;
  const PathArgument argument = path_of_open(call, flags);
  if (is_filtered()) return is_sound_path(call[1]) ? walk_links(call, argument) : kPass;
  if (state == Hidden::kAbsent && !changes) return open_then_walk(call, argument, state);

  // EPERM may come from a seccomp filter that the process inherited.
  const long result = open_without_links(call, [](const Call& open) { return make_open(open); });
  if (result != -ELOOP && result != -ENOSYS && result != -EPERM) {
    call.reported = true;
    return result;
  }
  if (state == Hidden::kEmpty && !changes) return open_then_walk(call, argument, state);
  return is_sound_path(call[1]) ? walk_links(call, argument) : kPass;
}

}  // namespace arckfs_internal::preload
