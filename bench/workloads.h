// The benchmark's workloads: plain libc calls, the same on every file system.
//
// Each starts in an empty working directory, sets up untimed, times one kind of call, and checks
// the outcome untimed. It leaves its files behind, so that whatever a file system put off is still
// to be done at exit. A failed call or a wrong byte ends the process with one line and status 1.
#pragma once

#include <cstdint>
#include <span>

namespace arckfs_internal {

struct Scale {
  uint64_t file_bytes;  // a multiple of 4 KiB
  uint64_t names;
  uint64_t calls;  // for the workloads whose calls can be repeated at will
};

struct Timing {
  uint64_t calls;
  uint64_t elapsed_ns;
};

struct Workload {
  const char* name;
  const char* title;
  Timing (*run)(const Scale&);
};

// In the order of the report.
std::span<const Workload> workloads();

// Comparable between processes.
uint64_t monotonic_ns();

}  // namespace arckfs_internal
