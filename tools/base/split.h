// Splits text, for the parts of the command that do without Abseil.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace arckfs_internal::tools {

// What lies between any of the separators, empty parts included.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.emplace_back(text.substr(start, text.find_first_of(separators, start) - start));
  }
  return parts;
}

}  // namespace arckfs_internal::tools
