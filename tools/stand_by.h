// Runs a command as a child, while seeming to its caller to be that command.
#pragma once

#include <functional>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

// `become` runs in the child, and returns an exit status if it cannot exec. Passes signals on until
// the child ends, and returns its wait status. The child does not outlive this process.
Result<int> stand_by(const std::function<int()>& become);

// Returns the exit status of one that exited, and dies of the signal of one that was killed.
int end_as(int wait_status);

}  // namespace arckfs_internal::tools
