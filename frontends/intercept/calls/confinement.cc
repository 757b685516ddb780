// Calls that need a program to have one thread, or that take rights from the calling thread alone.
// The copy threads end first, and those that start afterwards inherit the result.
#include "frontends/intercept/calls/confinement.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "frontends/intercept/calls/filters.h"
#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// A vfork child's are its parent's.
bool has_own_copy_threads() {
  return pool.fs() != nullptr && !this_process().shares_memory &&
         libfs::has_copy_threads(pool.fs());
}

// The net must go before a filter that would forbid that too. It comes back if the call fails.
long install_filter(Call& call, bool is_tolerant) {
  Process& process = this_process();
  const bool had_filter = process.has_filter.exchange(true);
  const bool was_strict = process.has_strict_filter;
  const bool lifts = !is_tolerant && this_thread.net == Net::kSet;
  if (!is_tolerant) process.has_strict_filter = true;
  const Section section;
  if (lifts) lift_net();
  const long result = to_kernel_alone(call);
  if (result >= 0) return result;
  if (!had_filter) process.has_filter = false;
  if (!was_strict && !is_tolerant) process.has_strict_filter = false;
  if (lifts) {
    this_thread.net = Net::kSet;
    set_net_in_child(true);
  }
  return result;
}

// A call with no filter is how programs ask whether the kernel has seccomp.
long filter_calls(Call& call, bool is_strict_mode, bool is_filter_mode) {
  const sock_fprog* const filter = call[2];
  if (!is_strict_mode && (!is_filter_mode || filter == nullptr)) return kPass;
  return install_filter(call, is_filter_mode && tolerates_net(filter));
}

long use_seccomp(Call& call) {
  const int mode = call[0];
  return filter_calls(call, mode == SECCOMP_SET_MODE_STRICT, mode == SECCOMP_SET_MODE_FILTER);
}

long control_process(Call& call) {
  switch (call.integer(0)) {
    case PR_SET_SECCOMP:
      return filter_calls(call, call.arguments[1] == SECCOMP_MODE_STRICT,
                          call.arguments[1] == SECCOMP_MODE_FILTER);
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
    {SYS_seccomp, use_seccomp},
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
