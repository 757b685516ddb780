// Gets leases, and brings nodes up to date with what comes with them.
//
// Each function may make requests. The lease may have ended again by the time that it returns, so
// only a ReadScope or a WriteScope can rely on one.
#pragma once

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

// Copies a lease's record into the file's node, which it makes if need be, and drops what the node
// had cached under an earlier lease. It does nothing if the new lease has ended already.
void install(Call& call, const arckfs_lease_reply& reply);

// Asks for a lease in at least that mode, unless the node has one. `join` is a write lease whose
// set it must be in. With `settled`, nobody may be writing the file, not even this client.
// kRetry if the lease ended before the node could take it up; ESTALE if the file is gone.
[[gnu::noinline]] Outcome renew(Call& call, Node& node, arckfs_lease_mode mode,
                                Token join = kNoToken, bool settled = false);
// Clears an adopted file's set-ID bits, where Linux would at a write and the controller will not.
[[gnu::noinline]] Outcome clear_set_id_bits(Call& call, Node& node);

inline Outcome need_to_read(Call& call, Node& node) {
  return call.client.holds(node) ? kDone : renew(call, node, ARCKFS_READ);
}

// Gets the write lease. The controller mostly clears a file's set-ID bits as it grants one; where
// it has not, this does. kRetry then, since the lease has ended with the change of mode.
inline Outcome need_to_write(Call& call, Node& node) {
  if (call.client.leases.of(node.token).mode() != ARCKFS_WRITE) [[unlikely]] {
    TRY(renew(call, node, ARCKFS_WRITE));
  }
  const bool is_set_id = (node.mode & (S_ISUID | S_ISGID)) != 0 && S_ISREG(node.type);
  return is_set_id && !node.is_new() ? clear_set_id_bits(call, node) : kDone;
}

// A read lease that shows more than the inode page. EACCES if the client may not read the file.
[[gnu::noinline]] Outcome need_contents(Call& call, Node& node, Token& token);
// A read lease on an adopted file that nobody is writing.
inline Outcome need_settled(Call& call, Node& node) {
  return renew(call, node, ARCKFS_READ, kNoToken, true);
}
// A lease in that mode, in one set with the write lease `writer`.
Outcome need_joined(Call& call, Node& node, arckfs_lease_mode mode, Token writer);
// Has a new file adopted, so that the verifier can act on it. kRetry if it was new.
[[gnu::noinline]] Outcome need_adopted(Call& call, const Node& node);

// For a writer whose lease says that the file may be running as a program. ETXTBSY if it is.
[[gnu::noinline]] Outcome check_not_running(Call& call, Node& node);

// Finds or makes the node of a file, with a read lease. ESTALE if the handle is no longer good.
[[gnu::noinline]] Outcome node_by_handle(Call& call, const arckfs_handle& handle, Node*& out);
// Gets a read lease on the file that a record in `directory` names. The controller checks the
// record in the directory's verified state.
[[gnu::noinline]] Outcome lease_named(Call& call, Node& directory, const arckfs_name_line* line,
                                      InodeNumber inode);

}  // namespace arckfs_internal::libfs
