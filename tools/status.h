// A pool's status, in the two forms that `status` and `top` show it.
#pragma once

#include <arckfs/arckfs.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace arckfs_internal {

using Json = nlohmann::ordered_json;

Json status_as_json(const std::string& pool, const arckfs_status& status);
std::string status_as_text(const std::string& pool, const arckfs_status& status);

}  // namespace arckfs_internal
