// Brings a hosted pool to rest.
#pragma once

#include <string>

#include "corestate/result.h"

namespace arckfs_internal {

// Has the pool's verifier settle everything, remove its shared memory and exit, and waits for that.
// Says whether one was running. Fails with EBUSY while programs are attached.
Result<bool> stop_verifier(const std::string& path);

}  // namespace arckfs_internal
