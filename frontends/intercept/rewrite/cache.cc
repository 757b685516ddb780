// Keeps a note from one `arckfs run` to the next, in a file for each libc.
//
// A note says where code is changed, so it is read only from a file that nobody but this user could
// have written, and written only in this user's own directory. Any failure just means planning
// anew.
#include <fcntl.h>
#include <sys/resource.h>

#include "frontends/common/fields.h"
#include "frontends/intercept/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

constexpr size_t kMostNoteBytes = 8 * size_t{SLOT_COUNT};

std::string file_name(const Image& libc) {
  return "sites-" + std::to_string(frontends::fingerprint(libc.build_id));
}

bool is_private(long descriptor, mode_t type) {
  struct stat info {};
  return kernel(SYS_fstat, descriptor, &info) == 0 && (info.st_mode & S_IFMT) == type &&
         info.st_uid == kernel(SYS_geteuid) && (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Root may run with another user's HOME, where a link could lead to a directory of root's.
bool is_someone_elses(const std::string& path) {
  struct stat info {};
  return kernel(SYS_newfstatat, AT_FDCWD, path.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
         info.st_uid != kernel(SYS_geteuid);
}

// Makes the last `levels` of the path if they are missing. Negative unless the result is private.
long open_private_directory(const std::string& path, int levels) {
  constexpr int kFlags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  long directory = kernel(SYS_openat, AT_FDCWD, path.c_str(), kFlags);
  if (directory == -ENOENT && levels > 0) {
    const size_t slash = path.rfind('/');
    const long parent = open_private_directory(path.substr(0, slash), levels - 1);
    if (parent < 0) return parent;
    if (kernel(SYS_mkdirat, parent, &path[slash + 1], 0700) == 0)
      kernel(SYS_fchmodat, parent, &path[slash + 1], 0700);  // whatever the umask
    directory = kernel(SYS_openat, parent, &path[slash + 1], kFlags);
    kernel(SYS_close, parent);
  }
  if (directory < 0 || is_private(directory, S_IFDIR)) return directory;
  kernel(SYS_close, directory);
  return -EPERM;
}

}  // namespace

std::string load_note(const std::string& directory, const Image& libc) {
  const long file = kernel(SYS_openat, AT_FDCWD, (directory + "/" + file_name(libc)).c_str(),
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, kMostNoteBytes> text;
  const long bytes = is_private(file, S_IFREG) ? kernel(SYS_read, file, &text, text.size()) : 0;
  kernel(SYS_close, file);
  return {text.data(), static_cast<size_t>(std::max(bytes, 0L))};
}

void store_note(const std::string& directory, const Image& libc, std::string_view note) {
  rlimit limit{};  // A write past it would raise SIGXFSZ.
  kernel(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  if (libc.build_id.empty() || limit.rlim_cur < note.size()) return;
  if (is_someone_elses(directory) || is_someone_elses(directory.substr(0, directory.rfind('/'))))
    return;
  const long parent = open_private_directory(directory, 2);
  if (parent < 0) return;
  const std::string name = file_name(libc);
  const std::string draft = name + "." + std::to_string(kernel(SYS_getpid));
  const long file =
      kernel(SYS_openat, parent, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0) {
    const bool is_whole = kernel(SYS_write, file, note.data(), note.size()) == std::ssize(note);
    kernel(SYS_close, file);
    if (!is_whole || kernel(SYS_renameat, parent, draft.c_str(), parent, name.c_str()) < 0) {
      kernel(SYS_unlinkat, parent, draft.c_str(), 0);
    }
  }
  kernel(SYS_close, parent);
}

}  // namespace arckfs_internal::preload
