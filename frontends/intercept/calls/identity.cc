// Tells libarckfs when the umask or the credentials change. The attach lock keeps a change from
// slipping between another thread's reading them and its publishing the attachment.

#include <sched.h>
#include <unistd.h>

#include "frontends/intercept/calls/confinement.h"
#include "frontends/intercept/dispatch/call_site.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

void refresh_credentials() {
  // To go on would be to serve the new user with the old one's rights.
  if (arckfs_refresh_credentials(pool.fs()) < 0) {
    const std::string* refusal = libfs::namespace_refusal();
    give_up("cannot change user",
            refusal != nullptr ? *refusal : "the pool's verifier was not told");
  }
}

template <typename Tell>
long change_identity(const Call& call, Tell tell) {
  const Section section;
  const Guard guard(pool.attach_lock());
  const long result = call.number == SYS_umask ? call.to_kernel() : to_kernel_alone(call);
  if (result >= 0 && pool.fs() != nullptr) tell();
  return result;
}

long set_mask(Call& call) {
  const mode_t mask = call.integer(0) & ACCESSPERMS;
  Process& process = this_process();
  if (!process.shares_memory) return change_identity(call, [&] { arckfs_umask(pool.fs(), mask); });
  const long before = call.to_kernel();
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

long set_thread_rights(Call& call) {
  if (!this_process().shares_memory) libfs::expect_threads_to_differ();
  return set_credentials(call);
}

// The set*id() and setgroups() of a libc that the preload has rewritten repeat the call in every
// thread. syscall() does not, and other code may not.
long set_ids(Call& call) {
  constexpr unsigned long kMostBytesOfSyscall = 64;
  if (call.slot == nullptr) return set_thread_rights(call);
  const unsigned long distance = to_word(after_site_of(call)) - to_word(&syscall);
  return distance < kMostBytesOfSyscall ? set_thread_rights(call) : set_credentials(call);
}

// The ids are noted first, since the new namespace may not map them.
long enter_user_namespace(Call& call) {
  {
    const Section section;
    libfs::note_ids_before_hiding();
  }
  return this_process().shares_memory ? kPass : change_identity(call, refresh_credentials);
}

long leave_namespaces(Call& call) {
  if ((call.integer(0) & CLONE_FILES) != 0) {
    const Section section;
    if (shares_pool_descriptors(0, descriptors().end())) return -EINVAL;
  }
  return (call.integer(0) & CLONE_NEWUSER) != 0 ? enter_user_namespace(call) : confine(call);
}

// With no type, the descriptor may be of any namespace.
long join_namespaces(Call& call) {
  const int types = call.integer(1);
  return types == 0 || (types & CLONE_NEWUSER) != 0 ? enter_user_namespace(call) : confine(call);
}

ROUTES kIdentityRoutes = std::to_array<Route>({
    {SYS_umask, set_mask},
    {SYS_setfsuid, set_thread_rights},
    {SYS_setfsgid, set_thread_rights},
    {SYS_capset, set_thread_rights},
    {SYS_unshare, leave_namespaces},
    {SYS_setns, join_namespaces},
});
// libc repeats these in every thread.
ROUTES kIdRoutes = routes_to(set_ids, SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid,
                             SYS_setresuid, SYS_setresgid, SYS_setgroups);

}  // namespace

}  // namespace arckfs_internal::preload
