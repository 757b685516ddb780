#include "frontends/intercept/calls/socket_twins.h"

#include <algorithm>
#include <cstring>

#include "frontends/intercept/calls/twin_access.h"
#include "frontends/intercept/calls/twins.h"

namespace arckfs_internal::preload {
namespace {

// The kernel reports the path that a socket was bound by, wherever its file goes next. So a twin
// starts under the program's name for it, with this byte in place of each slash.
constexpr char kSlashMark = '\x01';
// A name of up to this length is bound as /proc/self/fd/N/, a mark and the name. A longer one needs
// all of sun_path, and is bound as a relative path.
constexpr size_t kLongestShortName = 80;

Temporary open_twin_of(arckfs_file* node, uid_t owner) {
  Temporary twin(kernel(SYS_open, twin_path(kSocketTwinPrefix, node).c_str(),
                        O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!twin && twin.get() != -ENOENT) return twin;
  struct stat found {};
  kernel(SYS_fstat, twin.get(), &found);
  return S_ISSOCK(found.st_mode) && found.st_uid == owner ? std::move(twin)
                                                          : Temporary(-ECONNREFUSED);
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

// Nobody else can reach the twin in the nursery, so it appears bound, and with its mode.
long bind_in(const Nursery& nursery, int socket, arckfs_file* node, std::string name) {
  if (name.find(kSlashMark) != name.npos) return -EINVAL;
  std::ranges::replace(name, '/', kSlashMark);
  const bool is_short = name.size() <= kLongestShortName;
  const std::string path = magic_link(nursery.get()) + '/' + (is_short ? kSlashMark + name : name);
  const long error =
      is_short ? bind_to_path(socket, path) : bind_relative_to(nursery.path(), socket, name);
  if (error < 0) return error;
  copy_access(node, path, S_IWUSR);
  if (kernel(SYS_rename, path.c_str(), twin_path(kSocketTwinPrefix, node).c_str()) == 0) return 0;
  kernel(SYS_unlink, path.c_str());
  return -EADDRINUSE;
}

}  // namespace

int bind_twin(int socket, arckfs_file* node, std::string_view name) {
  uses_twins = true;
  const Nursery nursery;
  if (nursery.get() < 0) return nursery.get();
  return static_cast<int>(bind_in(nursery, socket, node, std::string(name)));
}

Temporary open_socket_twin(arckfs_file* node) {
  struct stat status {};
  int error = arckfs_access(node, "", W_OK, AT_EMPTY_PATH | AT_EACCESS);
  if (error == 0) error = arckfs_fstat(node, &status);
  if (error == 0 && !S_ISSOCK(status.st_mode)) error = -ECONNREFUSED;
  if (error < 0) return Temporary(error);
  uses_twins = true;
  return open_twin_of(node, status.st_uid);
}

void update_socket_twin(arckfs_file* node, uid_t owner_before) {
  if (const Temporary twin = open_twin_of(node, owner_before)) {
    copy_access(node, magic_link(twin.get()), S_IWUSR);
  }
}

// A datagram socket's connect() leaves no trace in a socket of any type.
bool sweep_socket_twin(const std::string& path) {
  sockaddr_un twin{AF_UNIX, {}};
  if (path.copy(twin.sun_path, sizeof(twin.sun_path) - 1) < path.size()) return false;
  const Temporary probe(kernel(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return kernel(SYS_connect, probe.get(), &twin, sizeof(twin)) == -ECONNREFUSED &&
         kernel(SYS_unlink, twin.sun_path) == 0;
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
