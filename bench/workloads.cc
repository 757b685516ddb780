// The list of workloads, and the clock that times them.
#include "bench/workloads.h"

#include <chrono>

#include "bench/data.h"
#include "bench/names.h"

namespace arckfs_internal {

std::span<const Workload> workloads() {
  static constexpr Workload kAll[] = {
      {"read_4k", "4 KiB random read", time_page_reads},
      {"write_4k", "4 KiB random write", time_page_writes},
      {"write_256", "256 B random write", time_small_writes},
      {"append_4k", "4 KiB append", time_appends},
      {"create", "create and close", time_creates},
      {"open", "open and close", time_opens},
      {"stat", "stat", time_stats},
      {"rename", "rename", time_renames},
      {"unlink", "unlink", time_unlinks},
  };
  return kAll;
}

uint64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace arckfs_internal
