// The stage on which the module is the controller, and users are real.
#pragma once

#include <memory>

#include "tests/rig/stage.h"

namespace arckfs_test {

// Overwrites the first device in ARCKFS_TEST_DEVICE with an image, and serves it. Needs root.
std::unique_ptr<Stage> stage_on_device(std::span<const std::byte> image);

}  // namespace arckfs_test
