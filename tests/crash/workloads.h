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

// Two clients' jobs are carried out at once, in each order that matters; and pages are discarded.
std::vector<Workload> parallel_cases();
// One of those pairs of jobs, in a random order.
Workload shuffled_jobs(Random& random);
// Verdicts that go through the backlog, alone and with others between their steps. Their images are
// slow to check.
std::vector<Workload> long_verdicts();
// For each of several calls on new files, a workload for each step at which it can be stuck.
std::vector<std::vector<Workload>> stuck_calls();

// A write of 1 to 130 bytes at an offset of 0 to 63: over data, at the end, and past it.
inline constexpr size_t kSmallWrites = 130 * 64;
Workload small_write(size_t number);

// A dozen moves and operations with random arguments.
Workload random_sequence(Random& random);

}  // namespace arckfs_test
