// What a call does about the parts of its caller's rights that the controller does not know.
#include "libfs/client/call.h"

namespace arckfs_internal {

bool Call::maps_have_come() {
  user_changed_ = Credentials::of_process()->space != client.credentials().space;
  return user_changed_;
}

int Call::conclude_with_fresh_maps(int error) {
  const bool refused = error == -EACCES || error == -EPERM || error == -EOVERFLOW;
  return conclude(refused && client.credentials().awaits_maps() && maps_have_come() ? kRetry
                                                                                    : error);
}

// The controller clears the set-ID bits as it grants a write lease, but not for user 0.
int Call::renew_to_write(Node& node) {
  if (const int error = renew(node, ARCKFS_WRITE, 0)) return error;
  constexpr arckfs_credentials kUserZero{};
  const arckfs_ownership file = node.ownership();
  if (!arckfs_is_regular(file.mode) || node.is_new() || !client.credentials().privileged ||
      arckfs_without_privilege(&kUserZero, file.mode, file.gid) == file.mode ||
      (arckfs_global_caps(&client.credentials().of_this_thread()) & ARCKFS_CAP_FSETID) != 0) {
    return 0;
  }
  // A chown that names nobody clears them.
  arckfs_request chown = new_request(ARCKFS_OP_CALL);
  chown.call.kind = ARCKFS_CALL_SET;
  chown.call.file = handle_of(node);
  chown.call.owner = join_halves(file.uid, file.gid);
  chown.call.change = {ARCKFS_SET_OWNER, 0, ARCKFS_UNCHANGED, ARCKFS_UNCHANGED, 0, 0};
  const int error = ask_verifier(chown);
  return error != 0 ? error : kRetry;
}

}  // namespace arckfs_internal
