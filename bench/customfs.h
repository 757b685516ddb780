// The workloads that compare KVFS and FPFS with the default path, and the ways that they run.
//
// Each makes its files in an empty directory, times its calls, checks every file against what it
// should hold, and removes them. A failure ends the process, as in bench/workloads.h.
#pragma once

#include <arckfs/arckfs.h>

#include <span>

#include "bench/workloads.h"

namespace arckfs_internal {

// What a workload makes its calls with.
enum class Way {
  kFiles,  // libarckfs's open, read, write and close
  kKvfs,
  kLibc,  // in the working directory; `directory` is not used
};

struct CustomWorkload {
  const char* title;
  bool on_fpfs;  // otherwise on KVFS
  Timing (*run)(Way way, arckfs_file* directory);
};

std::span<const CustomWorkload> custom_workloads();

}  // namespace arckfs_internal
