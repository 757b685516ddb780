// Guesses which word a mistyped one was meant to be.
#pragma once

#include <string>
#include <vector>

namespace arckfs_internal::tools {

// " (did you mean 'NEAREST'?)", to end a complaint; or nothing if none of `known` is near.
std::string suggest(const std::string& typed, const std::vector<std::string>& known);

}  // namespace arckfs_internal::tools
