// The options of `arckfs mount -o`, and of a line in fstab.
#pragma once

#include <string>
#include <vector>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

// From lists such as "ro,nofail", the one list that the mount's server is to pass to libfuse.
Result<std::string> kernel_options(const std::vector<std::string>& lists);

}  // namespace arckfs_internal::tools
