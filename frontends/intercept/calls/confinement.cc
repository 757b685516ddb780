// Calls that need a program to have one thread, or that take rights from the calling thread alone.
// The copy threads end first, and those that start afterwards inherit the result.
#include "frontends/intercept/calls/confinement.h"

#include <sys/prctl.h>

#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// A vfork child's are its parent's.
bool has_own_copy_threads() {
  return pool.fs() != nullptr && !this_process().shares_memory &&
         libfs::has_copy_threads(pool.fs());
}

// A filter may forbid the return from a signal handler, which each call that the net catches needs.
long filter_calls(Call& call) {
  lift_net();
  this_process().has_filter = true;
  return confine(call);
}

long control_process(Call& call) {
  switch (call.integer(0)) {
    case PR_SET_SECCOMP:
      return filter_calls(call);
    case PR_SET_SYSCALL_USER_DISPATCH:  // The program wants those signals for itself.
      return lift_net() ? kPass : -EINVAL;
    case PR_CAPBSET_DROP:
    case PR_CAP_AMBIENT:
    case PR_SET_NO_NEW_PRIVS:
    case PR_SET_SECUREBITS:
      return confine(call);
    default:
      return kPass;
  }
}

ROUTES kConfinementRoutes = std::to_array<Route>({
    {SYS_landlock_restrict_self, confine},
    {SYS_prctl, control_process},
    {SYS_seccomp, filter_calls},
});

}  // namespace

long confine(Call& call) {
  if (!has_own_copy_threads()) return kPass;
  const Section section;
  return to_kernel_alone(call);
}

bool shares_pool_descriptors(int first, int end) {
  if (libfs::single_threaded() || this_process().shares_memory) return false;
  while (first < end && !descriptors().get(first)) ++first;
  if (first >= end) return false;
  struct stat threads {};  // a directory with one subdirectory for each
  to_kernel_alone({SYS_stat, {to_word(+"/proc/self/task"), to_word(&threads)}});
  return threads.st_nlink > 3;
}

long to_kernel_alone(const Call& call) {
  if (!has_own_copy_threads()) return call.to_kernel();
  long result = 0;
  libfs::without_copy_threads(pool.fs(), [&] { result = call.to_kernel(); });
  return result;
}

}  // namespace arckfs_internal::preload
