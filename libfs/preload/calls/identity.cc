// Tells libarckfs when the umask or the credentials change. The attach lock keeps a change from
// slipping between another thread's reading them and its publishing the attachment.
#include "libfs/preload/calls/identity.h"

#include <mutex>

#include "libfs/preload/calls/confinement.h"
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
  const long result = call.number == SYS_umask ? call.to_kernel() : to_kernel_alone(call);
  if (result >= 0 && pool.fs() != nullptr) tell();
  return result;
}

long set_mask(Call& call) {
  const mode_t mask = call.integer(0) & ACCESSPERMS;
  Process& process = this_process();
  if (!process.shares_memory) return change_identity(call, [&] { arckfs_umask(pool.fs(), mask); });
  const long before = call.to_kernel();
  process.mask = mask;
  if (pool.fs() == nullptr && process.parents_mask < 0) process.parents_mask = before;
  return before;
}

long set_credentials(Call& call) {
  Process& process = this_process();
  if (!process.shares_memory) return change_identity(call, refresh_credentials);
  const auto ids = [] { return std::pair(kernel(SYS_geteuid), kernel(SYS_getegid)); };
  const auto before = ids();
  const long result = call.to_kernel();
  process.changed_user |= ids() != before || (call.number == SYS_setgroups && result == 0);
  return result;
}

constexpr auto kIdentityRoutes = std::to_array<Route>({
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

Routes identity_routes() { return kIdentityRoutes; }

void restore_mask(mode_t mask) {
  const std::lock_guard guard(pool.attach_lock());
  if (pool.fs() != nullptr) arckfs_umask(pool.fs(), mask);
}

}  // namespace arckfs_internal::preload
