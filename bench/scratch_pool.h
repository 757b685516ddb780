// A pool of emulated persistent memory that lasts as long as one benchmark.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace arckfs_internal {

// Runs body(path) in a child process, and removes the pool however that ends. Exits if it failed.
void with_scratch_pool(uint64_t bytes, const std::function<void(const std::string&)>& body);

}  // namespace arckfs_internal
