#include "frontends/intercept/calls/twins.h"

#include <dirent.h>
#include <linux/limits.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "frontends/common/fields.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

constexpr const char* kTwinDirectory = "/dev/shm/";
constexpr std::string_view kTwinPrefix = ".arckfs-socket-";
// The kernel reports the path that a socket was bound by, wherever its file goes next. So a twin
// starts under the program's name for it, with this byte in place of each slash.
constexpr char kSlashMark = '\x01';
// A name of up to this length is bound as /proc/self/fd/N/, a mark and the name. A longer one needs
// all of sun_path, and is bound as a relative path.
constexpr size_t kLongestShortName = 80;

std::string twin_path(arckfs_file* node) {
  std::string path = std::string(kTwinDirectory).append(kTwinPrefix);
  const arckfs_handle& id = libfs::handle_of(node);
  frontends::write_fields(path, frontends::fingerprint(settings->pool), id.inode, id.generation);
  return path;
}

// Who besides the owner gets past a series of files: everyone, one group, or nobody.
class Audience {
 public:
  // `needed` is in the place of the bits for others.
  void pass(const struct stat& gate, mode_t needed) {
    if ((gate.st_mode >> 3 & needed) != needed) {
      close();
    } else if ((gate.st_mode & needed) != needed) {
      if (group_.value_or(gate.st_gid) != gate.st_gid) close();
      group_ = gate.st_gid;
    }
  }
  void close() { closed_ = true; }

  // The owner could change the mode anyway, and needs the access to sweep.
  void apply(const std::string& twin, uid_t owner) const {
    kernel(SYS_chmod, twin.c_str(), S_IWUSR);
    if (kernel(SYS_chown, twin.c_str(), owner, -1) < 0 || closed_) return;
    if (!group_) {
      kernel(SYS_chmod, twin.c_str(), S_IWUSR | S_IWGRP | S_IWOTH);
    } else if (kernel(SYS_chown, twin.c_str(), -1, *group_) == 0) {
      kernel(SYS_chmod, twin.c_str(), S_IWUSR | S_IWGRP);
    }
  }

 private:
  bool closed_ = false;
  std::optional<gid_t> group_;
};

void copy_access(arckfs_file* node, const std::string& twin) {
  struct stat own {};
  if (arckfs_fstat(node, &own) < 0) return;
  Audience audience;
  if (libfs::traits_of(pool.fs()).under_module) audience.close();
  audience.pass(own, S_IWOTH);
  // A file that cannot be examined has no mode, and so lets nobody past.
  struct stat gate {};
  kernel(SYS_stat, settings->pool.c_str(), &gate);
  audience.pass(gate, S_IROTH | S_IWOTH);
  // With an ACL, the mode of the pool's file does not say who gets past.
  if (kernel(SYS_getxattr, settings->pool.c_str(), "system.posix_acl_access", nullptr, 0) > 0) {
    audience.close();
  }
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(arckfs_path(node, path.data(), path.size()), 0));
  if (path.empty()) audience.close();
  for (size_t slash = path.find('/'); slash != path.npos; slash = path.find('/', slash + 1)) {
    gate = {};
    arckfs_stat(pool.root(), ("." + path.substr(0, slash)).c_str(), &gate, 0);
    audience.pass(gate, S_IXOTH);
  }
  audience.apply(twin, own.st_uid);
}

int open_twin_of(arckfs_file* node, uid_t owner) {
  const long twin = kernel(SYS_open, twin_path(node).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (twin < 0) return twin == -ENOENT ? -ECONNREFUSED : static_cast<int>(twin);
  struct stat found {};
  kernel(SYS_fstat, twin, &found);
  if (S_ISSOCK(found.st_mode) && found.st_uid == owner) return static_cast<int>(twin);
  kernel(SYS_close, twin);
  return -ECONNREFUSED;
}

long bind_to_path(int socket, std::string_view path) {
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof(address.sun_path));
  return kernel(SYS_bind, socket, &address, sizeof(address));
}

// Binds to a relative name. The threads of a process share a working directory, so a helper process
// does it.
long bind_relative_to(const std::string& directory, int socket, std::string_view name) {
  long result = -ENAMETOOLONG;
  libfs::run_in_helper(
      [&] {
        result = kernel(SYS_chdir, directory.c_str());
        if (result == 0) result = bind_to_path(socket, name);
      },
      socket);
  return result;
}

// Nobody else can reach the twin in `nursery`, so it appears bound, and with its mode.
long bind_in(const std::string& nursery, long opened, int socket, arckfs_file* node,
             std::string name) {
  if (name.find(kSlashMark) != name.npos) return -EINVAL;
  std::ranges::replace(name, '/', kSlashMark);
  const bool is_short = name.size() <= kLongestShortName;
  const std::string path =
      magic_link(static_cast<int>(opened)) + '/' + (is_short ? kSlashMark + name : name);
  const long error =
      is_short ? bind_to_path(socket, path) : bind_relative_to(nursery, socket, name);
  if (error < 0) return error;
  copy_access(node, path);
  if (kernel(SYS_rename, path.c_str(), twin_path(node).c_str()) == 0) return 0;
  kernel(SYS_unlink, path.c_str());
  return -EADDRINUSE;
}

// A datagram socket's connect() leaves no trace in a socket of any type.
bool is_closed(const sockaddr_un& twin) {
  const long probe = kernel(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return false;
  const long result = kernel(SYS_connect, probe, &twin, sizeof(twin));
  kernel(SYS_close, probe);
  return result == -ECONNREFUSED;
}

void sweep_twin(std::string_view name) {
  const std::string path = std::string(kTwinDirectory).append(name);
  sockaddr_un twin{AF_UNIX, {}};
  if (!name.starts_with(kTwinPrefix) || path.size() >= sizeof(twin.sun_path)) return;
  path.copy(twin.sun_path, path.size());
  struct stat found {};
  if (kernel(SYS_lstat, twin.sun_path, &found) == 0 && S_ISSOCK(found.st_mode) &&
      (found.st_uid == kernel(SYS_geteuid) || kernel(SYS_geteuid) == 0) && is_closed(twin)) {
    kernel(SYS_unlink, twin.sun_path);
  }
}

}  // namespace

int bind_twin(int socket, arckfs_file* node, std::string_view name) {
  std::string path = std::string(kTwinDirectory) + ".arckfs-";
  frontends::write_fields(path, random_word());
  if (const long error = kernel(SYS_mkdir, path.c_str(), S_IRWXU); error < 0) {
    return static_cast<int>(error);
  }
  kernel(SYS_chmod, path.c_str(), S_IRWXU);  // Whatever the umask.
  const long nursery = kernel(SYS_open, path.c_str(), O_PATH | O_CLOEXEC);
  const long result =
      nursery < 0 ? nursery : bind_in(path, nursery, socket, node, std::string(name));
  if (nursery >= 0) kernel(SYS_close, nursery);
  kernel(SYS_rmdir, path.c_str());
  return static_cast<int>(result);
}

int open_twin(arckfs_file* node) {
  if (const int error = arckfs_access(node, "", W_OK, AT_EMPTY_PATH | AT_EACCESS); error < 0) {
    return error;
  }
  struct stat status {};
  if (const int error = arckfs_fstat(node, &status); error < 0) return error;
  return S_ISSOCK(status.st_mode) ? open_twin_of(node, status.st_uid) : -ECONNREFUSED;
}

void update_twin(arckfs_file* node, uid_t owner_before) {
  const int twin = open_twin_of(node, owner_before);
  if (twin < 0) return;
  copy_access(node, magic_link(twin));
  kernel(SYS_close, twin);
}

void remove_twin(arckfs_file* node) { kernel(SYS_unlink, twin_path(node).c_str()); }

void sweep_twins() {
  const long directory = kernel(SYS_open, kTwinDirectory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  std::vector<char> entries(size_t{16} << 10);
  for (long bytes = 0;
       (bytes = kernel(SYS_getdents64, directory, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      sweep_twin(entry->d_name);
      at += entry->d_reclen;
    }
  }
  kernel(SYS_close, directory);
}

void restore_bound_name(sockaddr_storage& received, socklen_t& bytes) {
  constexpr socklen_t kStart = offsetof(sockaddr_un, sun_path);
  if (bytes <= kStart || received.ss_family != AF_UNIX) return;
  char* const start = reinterpret_cast<char*>(&received) + kStart;
  std::string_view path(start, strnlen(start, sizeof(sockaddr_un::sun_path)));
  const size_t mark = path.find('/', kOwnDescriptors.size()) + 1;
  if (path.starts_with(kOwnDescriptors) && path.substr(mark).starts_with(kSlashMark)) {
    path.remove_prefix(mark + 1);
  } else if (path.size() <= kLongestShortName || path.find('/') != path.npos) {
    return;
  }
  char* end = start;
  for (const char byte : path) *end++ = byte == kSlashMark ? '/' : byte;
  *end = '\0';
  bytes = kStart + path.size() + 1;
}

}  // namespace arckfs_internal::preload
