// The part of `arckfs bench` that runs the jobs of bench/everyday.sh.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench_arena.h"

namespace arckfs_internal::tools {

struct EverydayJob {
  std::string name;
  std::string title;
  bool starts_programs;                // for most of its time
  std::optional<std::string> missing;  // a program, for lack of which it is skipped
  std::vector<double> tmpfs_ms{};      // one of each for every turn
  std::vector<double> arckfs_ms{};

  double speedup() const;
};

// Of the jobs that ran. Each is absent if there was no such job.
struct EverydaySummary {
  std::optional<double> geometric_mean;
  std::optional<double> worst;  // of the jobs that do not mostly start programs
  std::optional<double> worst_start;
};

// Runs every job on both sides, `turns` times, on a generated tree of so many names. Fails if a
// job's result on ArckFS differs from that on tmpfs.
Result<std::vector<EverydayJob>> measure_everyday(Arena& arena, uint64_t names, int turns);

EverydaySummary summarise(const std::vector<EverydayJob>& jobs);

}  // namespace arckfs_internal::tools
