// Starts the verifier of a hosted pool.
#pragma once

#include <string>

#include "corestate/result.h"

namespace arckfs_internal {

// Returns once it is ready for clients, or has found that another is running.
Status launch_verifier(const std::string& pool);

}  // namespace arckfs_internal
