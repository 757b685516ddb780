// The summary of a pool that `status` and `top` both begin with.
#pragma once

#include <arckfs/arckfs.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace arckfs_internal::tools {

using Json = nlohmann::ordered_json;

// Null, if the number is that which stands for none.
Json unless(uint64_t none, uint64_t number);

Json status_as_json(const std::string& pool, const arckfs_status& status);
std::string summary_line(std::string_view label, std::string_view value);
std::string status_as_text(const std::string& pool, const arckfs_status& status);

}  // namespace arckfs_internal::tools
