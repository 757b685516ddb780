#include "frontends/intercept/calls/envelopes.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>

#include "frontends/common/fields.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// Another process may connect to a new envelope before its maker does. Another is then made.
constexpr int kMostEnvelopeAttempts = 8;

std::string envelope_prefix() {
  std::string prefix = std::string(1, '\0') + "arckfs-file-";
  frontends::write_fields(prefix, frontends::fingerprint(settings->pool));
  return prefix;
}

Temporary new_stream_socket() {
  return Temporary(kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

long send_keeper(int socket, int keeper) {
  struct {
    size_t bytes = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET;
    int type = SCM_RIGHTS;
    int descriptor = -1;
  } rights{.descriptor = keeper};
  char byte = 0;
  iovec part{&byte, sizeof(byte)};
  const msghdr message{nullptr, 0, &part, 1, &rights, sizeof(rights), 0};
  return kernel(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
}

// With a backlog of zero the first connection is the only one. EAGAIN if it is another process's.
long put_keeper_in(int envelope, uint64_t share, int keeper) {
  std::string name = envelope_prefix();
  frontends::write_fields(name, share, random_word());
  sockaddr_un address{AF_UNIX, {}};
  const size_t bytes =
      offsetof(sockaddr_un, sun_path) + name.copy(address.sun_path, sizeof(address.sun_path));
  const Temporary caller = new_stream_socket();
  if (!caller) return caller.get();
  if (const long error = kernel(SYS_bind, envelope, &address, bytes); error < 0) return error;
  if (const long error = kernel(SYS_listen, envelope, 0); error < 0) return error;
  const long error = kernel(SYS_connect, caller.get(), &address, bytes);
  return error < 0 ? error : send_keeper(caller.get(), keeper);
}

// Nothing unless the descriptor is an envelope for this pool.
std::optional<arckfs_ticket> ticket_in(int descriptor) {
  sockaddr_un address{};
  socklen_t bytes = sizeof(address);
  if (kernel(SYS_getsockname, descriptor, &address, &bytes) < 0 || address.sun_family != AF_UNIX) {
    return {};
  }
  std::string_view name(address.sun_path, sizeof(address.sun_path));
  const std::string prefix = envelope_prefix();
  if (!name.starts_with(prefix)) return {};
  name.remove_prefix(prefix.size());
  arckfs_ticket ticket{};
  auto& [share, key] = ticket.opaque;
  bytes = sizeof(key);
  if (!frontends::read_fields(name, share) ||
      kernel(SYS_getsockopt, descriptor, SOL_SOCKET, SO_MAX_PACING_RATE, &key, &bytes) < 0) {
    return {};
  }
  return ticket;
}

}  // namespace

Temporary make_envelope(arckfs_file* file) {
  arckfs_ticket ticket{};
  const Temporary keeper(arckfs_ticket_export(pool.fs(), &file, 1, &ticket));
  if (!keeper) return Temporary(keeper.get());
  const auto& [share, key] = ticket.opaque;
  for (int attempt = 0; attempt < kMostEnvelopeAttempts; ++attempt) {
    Temporary envelope = new_stream_socket();
    if (!envelope) return envelope;
    long result =
        kernel(SYS_setsockopt, envelope.get(), SOL_SOCKET, SO_MAX_PACING_RATE, &key, sizeof(key));
    if (result >= 0) result = put_keeper_in(envelope.get(), share, keeper.get());
    if (result >= 0) return envelope;
    if (result != -EAGAIN) return Temporary(result);
  }
  return Temporary(-ENOBUFS);
}

FileRef open_envelope(int descriptor) {
  const std::optional<arckfs_ticket> ticket = ticket_in(descriptor);
  if (!ticket || pool.attach() != 0) return {};
  arckfs_file* file = nullptr;
  // The sender chose the ticket, and arckfs_ticket_import() would accept one for its record locks.
  // This function has a mutex of its own, so forks are kept out.
  const Guard guard(pool.attach_lock());
  return libfs::import_offered(pool.fs(), *ticket, &file) == 0 ? FileRef::wrap(file) : FileRef();
}

}  // namespace arckfs_internal::preload
