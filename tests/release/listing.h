// All that a pool's users can see of it, as text.
#pragma once

#include "tests/support/client.h"

namespace arckfs_test {

// A line for each name, in order. Times appear only if they are before 2020, and so were set.
std::string listing_of(const Client& client);

}  // namespace arckfs_test
