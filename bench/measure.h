// What the workloads share: timing, checking, and a repeatable random order.
#pragma once

#include <err.h>

#include <cstdint>
#include <random>
#include <vector>

#include "bench/workloads.h"

namespace arckfs_internal {

// Passes on the result of a call that must succeed.
template <typename T>
T must(T result, const char* call) {
  if (result < 0) err(1, "%s", call);
  return result;
}

inline void expect(bool holds, const char* otherwise) {
  if (!holds) errx(1, "%s", otherwise);
}

// Times call(0) to call(calls - 1).
template <typename Call>
Timing timed(uint64_t calls, Call call) {
  const uint64_t start = monotonic_ns();
  for (uint64_t i = 0; i < calls; ++i) call(i);
  return {calls, monotonic_ns() - start};
}

// `count` numbers below `limit`, the same in every run. Drawn beforehand to stay out of the timing.
inline std::vector<uint32_t> random_picks(uint64_t count, uint64_t limit) {
  std::mt19937_64 random;
  std::vector<uint32_t> picks(count);
  for (uint32_t& pick : picks) pick = random() % limit;
  return picks;
}

}  // namespace arckfs_internal
