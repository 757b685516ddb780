// Says which processes keep a pool busy.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

// An EBUSY failure with the first few processes that hold the pool or one of `more_devices`; any
// other as it is. They are found in /proc, and by asking the controller, for two seconds at most.
Failure with_holders(Failure failure, const std::string& pool,
                     const std::vector<std::string>& more_devices = {});

// The same from /proc alone, for when the controller cannot be reached.
Failure with_visible_holders(Failure failure, const std::string& pool);

// The steps of those two. A pid of zero stands for those that have no number in this namespace.
using Holders = std::map<uint32_t, uid_t>;  // users by pid
void add_visible_holders(Holders& holders, const std::string& path);
Failure name_holders(Failure failure, Holders holders);

}  // namespace arckfs_internal::tools
