#pragma once

#include <string>
#include <vector>

namespace arckfs_test {

// The pages of one of the pools in tests/release/pools, as one row.
std::vector<std::byte> released_image(int format, const std::string& moment);

}  // namespace arckfs_test
