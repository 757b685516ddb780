// Counts, durations and tables as a person reads them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace arckfs_internal::tools {

// Such as "1 file" or "2 files".
std::string counted(uint64_t count, const char* one, const char* many);
// Such as "23.3 ms".
std::string format_duration(uint64_t ns);

// The first row has the headings. A column is set to the right, unless its heading starts with '<'.
// The last is not padded, so it is the place for a name.
using TextTable = std::vector<std::vector<std::string>>;
std::string format_table(TextTable rows);

}  // namespace arckfs_internal::tools
