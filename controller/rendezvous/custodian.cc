#include "controller/rendezvous/custodian.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace arckfs_internal::hosted {

Result<Descriptor> ask_custodian(const PoolIdentity& pool, Kept file, const struct stat& pool_file,
                                 uint64_t inode) {
  const Failure none{ENOENT, "the verifier's shared memory, " + pool.control_path() + ", is gone"};
  sockaddr_un address{AF_UNIX, {}};
  custodian_path(pool).copy(address.sun_path, sizeof address.sun_path - 1);
  struct stat found {};
  if (lstat(address.sun_path, &found) != 0 || !S_ISSOCK(found.st_mode) ||
      !only_for_users_of(found, pool_file)) {
    return none;
  }
  const Descriptor line(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!line.valid()) return system_failure("cannot make a socket");
  // A client can do without the common locks, so it does not wait for a custodian that is stopped.
  const timeval patience = file == Kept::kCommonLocks ? timeval{0, 100'000} : timeval{10, 0};
  for (const int way : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(line.get(), SOL_SOCKET, way, &patience, sizeof patience);
  }
  const CustodianRequest request{pool.uuid, file, inode};
  if (TEMP_FAILURE_RETRY(
          connect(line.get(), reinterpret_cast<sockaddr*>(&address), sizeof address)) != 0 ||
      send(line.get(), &request, sizeof request, MSG_NOSIGNAL) < 0) {
    return none;
  }

  DescriptorMessage message;
  if (TEMP_FAILURE_RETRY(recvmsg(line.get(), message.get(), MSG_CMSG_CLOEXEC)) <= 0) return none;
  if (message.descriptor() < 0) return errno_failure(EMFILE);
  return Descriptor(message.descriptor());
}

}  // namespace arckfs_internal::hosted
