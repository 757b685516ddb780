#include "libfs/base/spare_descriptors.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "corestate/base/mapping.h"
#include "libfs/base/no_cancel.h"

namespace arckfs_internal::libfs {

bool run_in_helper(const std::function<void()>& step, int kept) {
  const Mapping stack = Mapping::of_zeros(256 << 10);
  if (stack.base() == nullptr) return false;
  auto body = [&] {
    const int first = STDERR_FILENO + 1;
    if (kept > first) close_range(first, kept - 1, 0);
    close_range(std::max(first, kept + 1), UINT_MAX, 0);
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    step();
    return 0;
  };
  // The helper borrows this thread's state, so no handler of the program's may run in it.
  const NoCancel no_cancel;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  // With no signal at its end, the program's own calls of wait() do not see it.
  const pid_t helper = clone([](void* run) { return (*static_cast<decltype(body)*>(run))(); },
                             stack.base() + stack.bytes(), CLONE_VM | CLONE_VFORK, &body);
  if (helper > 0) waitpid(helper, nullptr, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return helper > 0;
}

}  // namespace arckfs_internal::libfs
