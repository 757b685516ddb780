// Addresses of Unix sockets. One in the pool is left to the mount, or else stands for a twin.
#include "frontends/intercept/calls/sockets.h"

#include <cstring>

#include "frontends/intercept/calls/child_mask.h"
#include "frontends/intercept/calls/socket_twins.h"
#include "frontends/intercept/calls/twins.h"
#include "frontends/intercept/dispatch/host_links.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);

// With room for the NUL that a name need not have.
using SocketName = std::array<char, sizeof(sockaddr_un::sun_path) + 1>;

// Empty unless the address is a path that can be read.
SocketName name_in(const void* given, socklen_t bytes) {
  const auto* const address = static_cast<const sockaddr_un*>(given);
  SocketName name;
  name[0] = '\0';
  if (bytes > kPathOffset && bytes <= sizeof(*address) && readable(address, bytes) &&
      address->sun_family == AF_UNIX) {
    std::memcpy(name.data(), address->sun_path, bytes - kPathOffset);
    name[bytes - kPathOffset] = '\0';
  }
  return name;
}

// Holds the name as the first argument, where following a link can replace it. It is never made.
Call lookup_of(const SocketName& name, int flags) {
  return {flags == kNoFollow ? SYS_bind : SYS_connect, {to_word(name.data())}};
}

void free_detours(const Call& lookup) {
  const Section section;
  for (const char* detour : lookup.detours) delete[] detour;
}

bool leads_into_pool(const SocketName& name, int flags) {
  if (find_entrance(AT_FDCWD, name.data(), flags)) return true;
  Call lookup = lookup_of(name, flags);
  if (enter_by_link(lookup, {AT_FDCWD, 0, flags}) != kAgain) return false;
  free_detours(lookup);
  return true;
}

bool leaves_to_mount(Call& call) {
  const bool mounted = is_mounted();
  if (mounted) report_fall_back(call);
  return mounted;
}

// Runs `serve(const Place&)`; or, if the name leads out of the pool, puts where into `outside` and
// returns kPass.
template <typename Serve>
long on_socket_name(const SocketName& name, int flags, sockaddr_un& outside, Serve serve) {
  Call lookup = lookup_of(name, flags);
  long result = kAgain;
  for (int round = 0; result == kAgain; ++round) {
    result = round <= kMostRounds ? on_path(lookup, {AT_FDCWD, 0, flags}, serve) : -ELOOP;
  }
  const std::string_view path = static_cast<const char*>(lookup[0]);
  outside = {AF_UNIX, {}};
  if (result == kPass && path.copy(outside.sun_path, sizeof(outside.sun_path)) < path.size()) {
    result = -ENAMETOOLONG;
  }
  free_detours(lookup);
  return result;
}

// As in the kernel, the node comes first, and goes again if the socket cannot be bound.
int bind_at(const Place& place, int socket, std::string_view name) {
  sweep_twins();
  struct stat status {};
  kernel(SYS_fstat, socket, &status);
  const ChildMask mask;
  int result = arckfs_mknod(place.directory, place.path, status.st_mode, 0);
  if (result < 0) return result == -EEXIST ? -EADDRINUSE : result;
  const FileRef node = find_twinned(place, kNoFollow, status);
  if (!node || !S_ISSOCK(status.st_mode) || status.st_uid != libfs::maker_of_files(pool.fs()))
    return -EADDRINUSE;  // It was replaced.
  result = bind_twin(socket, node.get(), name);
  if (result < 0) arckfs_unlink(place.directory, place.path, 0);
  return result;
}

long bind_name(Call& call) {
  if (!names_pool(call, call[1], call[2]) || leaves_to_mount(call)) return kPass;
  const SocketName name = name_in(call[1], call[2]);
  sockaddr_un outside;
  const long result = on_socket_name(name, kNoFollow, outside, [&](const Place& place) {
    return bind_at(place, call[0], name.data());
  });
  if (result != kPass) return result;
  call.reported = true;
  return kernel(SYS_bind, call[0], &outside, sizeof(outside));
}

// For a call whose address is the argument at `kIndex`.
template <size_t kIndex>
long addressed(Call& call) {
  return call_toward(call, call[kIndex], call[kIndex + 1], [&](sockaddr_un& address) {
    Call changed = call;
    changed.arguments[kIndex] = to_word(&address);
    changed.arguments[kIndex + 1] = sizeof(address);
    return changed;
  });
}

ROUTES kSocketRoutes = std::to_array<Route>({
    {SYS_bind, on_socket<bind_name>},
    {SYS_connect, on_socket<addressed<1>>},
    {SYS_getsockopt, not_socket},
    {SYS_listen, not_socket},
    {SYS_sendto, on_socket<addressed<4>>},
    {SYS_setsockopt, not_socket},
    {SYS_shutdown, not_socket},
});

}  // namespace

bool names_pool(const Call& call, const void* address, socklen_t bytes) {
  const SocketName name = name_in(address, bytes);
  const bool sends = call.number != SYS_bind && call.number != SYS_connect;
  return name[0] != '\0' && leads_into_pool(name, call.number == SYS_bind ? kNoFollow : 0) &&
         socket_option(call[0], SO_DOMAIN) == AF_UNIX &&
         (!sends || socket_option(call[0], SO_TYPE) == SOCK_DGRAM);
}

long find_destination(Call& call, const void* address, socklen_t bytes, Destination& out) {
  if (leaves_to_mount(call)) return kPass;
  const long result =
      on_socket_name(name_in(address, bytes), 0, out.address, [&](const Place& place) {
        FileRef node;
        if (const int error = open_node(place, 0, node); error < 0) return error;
        out.twin = open_socket_twin(node.get());
        return out.twin.get();
      });
  if (!out.twin) return result == kPass ? 0 : result;
  const Section section;
  out.address = {AF_UNIX, {}};
  magic_link(out.twin.get()).copy(out.address.sun_path, sizeof(out.address.sun_path));
  return 0;
}

}  // namespace arckfs_internal::preload
