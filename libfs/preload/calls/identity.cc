// Tells libarckfs when the umask or the credentials change. The attach lock keeps a change from
// slipping between another thread's reading them and its publishing the attachment.
#include "libfs/preload/calls/identity.h"

#include <mutex>

#include "libfs/preload/call.h"
#include "libfs/preload/pool.h"

namespace arckfs_internal::preload {
namespace {

void refresh_credentials() {
  // To go on would be to serve the new user with the old one's rights.
  if (arckfs_refresh_credentials(pool.fs()) < 0) {
    give_up("cannot change user", "the pool's verifier was not told");
  }
}

template <typename Tell>
long change_identity(const Call& call, Tell tell) {
  const Section section;
  const std::lock_guard guard(pool.attach_lock());
  const long result = call.to_kernel();
  this_process().changed_identity = true;
  if (result >= 0 && pool.fs() != nullptr) tell();
  return result;
}

long set_mask(Call& call) {
  return change_identity(call, [&] { arckfs_umask(pool.fs(), call.integer(0) & ACCESSPERMS); });
}

long set_credentials(Call& call) { return change_identity(call, refresh_credentials); }

constexpr auto kRoutes = std::to_array<Route>({
    {SYS_umask, set_mask},
    {SYS_setuid, set_credentials},
    {SYS_setgid, set_credentials},
    {SYS_setreuid, set_credentials},
    {SYS_setregid, set_credentials},
    {SYS_setresuid, set_credentials},
    {SYS_setresgid, set_credentials},
    {SYS_setfsuid, set_credentials},
    {SYS_setfsgid, set_credentials},
    {SYS_setgroups, set_credentials},
});

}  // namespace

Routes identity_routes() { return kRoutes; }

void restore_identity() {
  if (pool.fs() == nullptr) return;
  // The mask can only be read by setting it. Meanwhile other threads make private files.
  const long mask = kernel(SYS_umask, ACCESSPERMS & ~S_IRWXU);
  kernel(SYS_umask, mask);
  arckfs_umask(pool.fs(), mask);
  refresh_credentials();
}

}  // namespace arckfs_internal::preload
