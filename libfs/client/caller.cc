#include "libfs/client/caller.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {
namespace {

// Threads of two users would otherwise end each other's leases for ever.
void let_another_user_finish(int changes_of_user) {
  const int64_t longest_ns = int64_t{100'000} << std::min(changes_of_user, 9);
  const timespec pause{0, longest_ns / 2 + now_ns(CLOCK_MONOTONIC) % (longest_ns / 2)};
  syscall(SYS_nanosleep, &pause, nullptr);
}

}  // namespace

bool Caller::look_for_maps() {
  user_changed_ = Credentials::of_process()->space != credentials().space;
  return user_changed_;
}

// The module knows a client as one user at a time, and the verifier would roll back what another
// user's thread changed. Such a thread first makes the client its own user's.
bool Caller::thread_is_known() {
  const Credentials& known = credentials();
  const Rights& own = known.rights_of_this_thread();
  const auto is_known = [&](uint32_t uid, uint32_t gid) {
    return uid == known.effective_uid && gid == known.effective_gid;
  };
  if (known.privileged || is_known(own.effective.uid, own.effective.gid)) return true;
  (is_known(own.effective_uid, own.effective_gid) ? ids_refused_ : user_changed_) = true;
  return false;
}

Outcome Caller::conclude(Call& call, Outcome outcome) {
  if (std::exchange(ids_refused_, false) && outcome == kRetry) return fail(EPERM);
  if (user_changed_ && changes_of_user_++ != 0) let_another_user_finish(changes_of_user_);
  const bool refused =
      outcome == fail(EACCES) || outcome == fail(EPERM) || outcome == fail(EOVERFLOW);
  if (refused && maps_have_come()) outcome = kRetry;
  if (outcome == kRetry && std::exchange(user_changed_, false)) {
    TRY(call.client.identity.change(call, Credentials::of_process()));
  }
  return outcome;
}

}  // namespace arckfs_internal::libfs
