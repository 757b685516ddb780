// Lets the library open files for a moment in a process that has no descriptor free.
#pragma once

#include <functional>

#include "corestate/base/result.h"

namespace arckfs_internal::libfs {

// Runs step() in a helper process, while the caller waits. The helper shares the caller's memory,
// and has its own copies of the limits, of the umask, and of descriptors 0 to 2 and `kept`. False
// if none could start.
bool run_in_helper(const std::function<void()>& step, int kept = -1);

// Returns step(), which is run again by a helper if it fails with EMFILE. So it must leave behind
// only memory and mappings.
template <typename Step>
auto with_spare_descriptors(Step step, int kept = -1) {
  auto result = step();
  if (!result.ok() && result.failure().code == EMFILE)
    run_in_helper([&] { result = step(); }, kept);
  return result;
}

}  // namespace arckfs_internal::libfs
