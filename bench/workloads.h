// The benchmark's workloads: plain libc calls, the same on every file system.
//
// Each starts in an empty working directory, sets up untimed, times one kind of call, and checks
// the outcome untimed. It leaves its files behind, so that whatever a file system put off is still
// to be done at exit. A failed call or a wrong byte ends the process with one line and status 1.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace arckfs_internal {

// Set on the command line, by these names. Threads divide the names and the calls among them.
struct Scale {
  uint64_t file_bytes = 256 << 20;
  uint64_t io_bytes = 4096;
  uint64_t names = 10'000;
  uint64_t calls = 1 << 18;  // for the workloads whose calls can be repeated at will
  uint64_t threads = 1;
  uint64_t milliseconds = 500;  // for which processes compete

  // Each of these is off at 0.
  uint64_t floor = 0;     // use bare memory in place of the file
  uint64_t apart = 0;     // give each thread a directory of its own
  uint64_t absolute = 0;  // name files by absolute paths
  uint64_t foreign = 0;   // have another process make the files
  uint64_t latency = 0;   // time each call too, which slows them
};

struct Timing {
  uint64_t calls;
  uint64_t elapsed_ns;

  double per_call_ns() const {
    return static_cast<double>(elapsed_ns) / static_cast<double>(calls);
  }
};

struct Workload {
  const char* name;
  Timing (*run)(const Scale&);
};

// All of main() for a program of workloads:
//
//   PROGRAM DIR NAME [SETTING=NUMBER]...
//       Prints one line of JSON: the `calls` timed, the `ns` for each, the monotonic clock at the
//       end as `ended_ns`, and whatever the workload reported.
//   PROGRAM DIR clear
//       Removes what a workload left.
int run_workload(std::span<char*> arguments, std::span<const Workload> workloads);

// Adds a figure to that line. The name must need no escaping. Only the main thread may call it.
void report(const std::string& name, double value);

// Comparable between processes.
uint64_t monotonic_ns();

}  // namespace arckfs_internal
