// The workloads that are explored.
#pragma once

#include "tests/crash/world.h"
#include "tests/support/seed.h"

namespace arckfs_test {

// Each move, from each start: on new and on adopted files, with fresh and with recycled pages.
std::vector<Workload> single_moves();

// Each move after each move, from each start. Cuts fall in the second.
size_t pair_count();
Workload pair_of_moves(size_t number);

// Histories that no pair of moves reaches: rollbacks, set-id bits, long directories and the like.
std::vector<Workload> special_cases();

// Those in which a kill leaves the verifier most to write back. They are worth one at every fence.
std::vector<Workload> kill_cases();

// A write of 1 to 130 bytes at an offset of 0 to 63: over data, at the end, and past it.
inline constexpr size_t kSmallWrites = 130 * 64;
Workload small_write(size_t number);

// A dozen moves and operations with random arguments.
Workload random_sequence(Random& random);

}  // namespace arckfs_test
