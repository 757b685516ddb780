// What a call does about the parts of its caller's rights that the controller does not know.
#include <sys/syscall.h>
#include <unistd.h>

#include "libfs/client/call.h"

namespace arckfs_internal {
namespace {

bool has_set_id_bits(const arckfs_ownership& file) {
  constexpr arckfs_credentials kUserZero{};
  return arckfs_is_regular(file.mode) &&
         arckfs_without_privilege(&kUserZero, file.mode, file.gid) != file.mode;
}

bool keeps_set_id_bits(const Credentials& credentials) {
  return (arckfs_global_caps(&credentials.of_this_thread()) & ARCKFS_CAP_FSETID) != 0;
}

// Threads of two users would otherwise end each other's leases for ever.
void let_another_user_finish(int changes_of_user) {
  const int64_t longest_ns = int64_t{100'000} << std::min(changes_of_user, 9);
  const timespec pause{0, longest_ns / 2 + now_ns(CLOCK_MONOTONIC) % (longest_ns / 2)};
  syscall(SYS_nanosleep, &pause, nullptr);
}

}  // namespace

// The controller holds a change of user back for an older call that has just been given a lease.
// So a call that must wait for that change gives up its seniority first.
std::unique_lock<std::mutex> Call::lock_credentials() {
  std::unique_lock lock(client.credentials_mutex, std::try_to_lock);
  if (lock) return lock;
  has_asked_ = false;
  store_once(worker.shared.call, 0);
  lock.lock();
  return lock;
}

bool Call::maps_have_come() {
  user_changed_ = Credentials::of_process()->space != client.credentials().space;
  return user_changed_;
}

// The module knows a client as one user at a time, and the verifier would roll back what another
// user's thread changed. Such a thread first makes the client its own user's.
bool Call::verifier_knows_this_thread() {
  const Credentials& known = client.credentials();
  const Rights& own = known.rights_of_this_thread();
  const auto is_known = [&](uint32_t uid, uint32_t gid) {
    return uid == known.effective_uid && gid == known.effective_gid;
  };
  if (known.privileged || is_known(own.effective.uid, own.effective.gid)) return true;
  (is_known(own.effective_uid, own.effective_gid) ? ids_refused_ : user_changed_) = true;
  return false;
}

int Call::conclude_with_fresh_user(int error) {
  if (std::exchange(ids_refused_, false) && error == kRetry) {
    const int verdict = conclude(-EPERM);
    return verdict != 0 ? verdict : -EPERM;
  }
  if (user_changed_ && changes_of_user_++ != 0) let_another_user_finish(changes_of_user_);
  const bool refused = error == -EACCES || error == -EPERM || error == -EOVERFLOW;
  return conclude(refused && client.credentials().awaits_maps() && maps_have_come() ? kRetry
                                                                                    : error);
}

int Call::renew_to_write(Node& node) {
  if (const int error = renew(node, ARCKFS_WRITE, 0)) return error;
  if (node.is_new() || !has_set_id_bits(node.ownership())) return 0;
  return clear_set_id_bits(node);
}

// The controller clears them as it grants a write lease or a writable mapping, but not for user 0.
int Call::clear_set_id_bits(Node& node) {
  if (!client.credentials().privileged || keeps_set_id_bits(client.credentials())) return 0;
  if (const int error = need(node, ARCKFS_READ)) return error;
  const arckfs_ownership file = node.ownership();
  if (!has_set_id_bits(file)) return 0;
  // A chown that names nobody clears them.
  arckfs_request chown = new_request(ARCKFS_OP_PRIVILEGED);
  chown.privileged.kind = ARCKFS_PRIV_SET;
  chown.privileged.file = handle_of(node);
  chown.privileged.owner = join_halves(file.uid, file.gid);
  chown.privileged.change = {ARCKFS_SET_OWNER, 0, ARCKFS_UNCHANGED, ARCKFS_UNCHANGED, 0, 0};
  const int error = ask_verifier(chown);
  return error != 0 ? error : kRetry;
}

}  // namespace arckfs_internal
