// Says whether a preload can reach a program.
#pragma once

#include <optional>
#include <string>

namespace arckfs_internal {

// Why it cannot, such as "statically linked". `command` is looked for as execvp() would.
std::optional<std::string> why_out_of_reach(const std::string& command);

}  // namespace arckfs_internal
