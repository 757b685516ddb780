// Sizes as people type and read them. Every unit is a power of 1024.
#pragma once

#include <cstdint>
#include <string>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

inline constexpr uint64_t kMebibyte = uint64_t{1} << 20;

// Reads "4096", "512m", "4GB", "64Mi", "4 GiB", ".5G" or "1,5G", rounding down to a byte. Refuses
// zero, and anything too large for a file's size. "10%" is that share of usable_memory(), rounded
// to a size that a pool can have.
Result<uint64_t> parse_size(const std::string& text);

struct NewSize {
  uint64_t bytes = 0;
  bool is_step = false;  // to be added to the present size
};

// Reads the same, or a step such as "+64M".
Result<NewSize> parse_new_size(const std::string& text);

// Such as "512 B", "64 MiB" or "1.5 GiB".
std::string format_size(uint64_t bytes);

}  // namespace arckfs_internal::tools
