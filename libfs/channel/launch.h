// Starts the verifier of a hosted pool.
#pragma once

#include <string>

#include "corestate/base/result.h"

namespace arckfs_internal::libfs {

// Returns once it is ready for clients, or has found that another is running.
Status launch_verifier(const std::string& pool);

// A file of the tree that this library or program is installed in, such as "bin/arckfs"; or
// nothing.
std::string find_in_installation(const std::string& name);
// For when that finds nothing.
std::string usual_place_of(const std::string& name);

}  // namespace arckfs_internal::libfs
