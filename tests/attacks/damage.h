// Damage that no client could do: to the tables, the superblocks, and files that nobody holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace arckfs_test {

// Returns a number below its argument; or, given zero, any number.
using Choose = std::function<uint64_t(uint64_t)>;

// The scene's pool, settled or not, and damaged anywhere. It lasts until the next call.
std::span<std::byte> damaged_pool(const Choose& choose);

// Opens such a pool, repairs it and uses it. Returns what went wrong, if anything; `result` says
// how it ended.
std::string damage_and_repair(const Choose& choose, std::string& result);

}  // namespace arckfs_test
