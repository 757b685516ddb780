// Runs other programs for a test.
#pragma once

#include "tests/support/client.h"

namespace arckfs_test {

// Runs a command, which must succeed, and returns the lines that it printed.
Names run(const Arguments& command);

}  // namespace arckfs_test
