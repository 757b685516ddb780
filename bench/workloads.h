// The benchmark's workloads: the timed loops. bench/run.py sets them up and gives them turns.
//
// Each starts in an empty working directory, sets up untimed, times one kind of call, and checks
// the outcome untimed. It leaves its files behind, so that whatever a file system put off is still
// to be done at exit. A failed call or a wrong byte ends the process with one line and status 1.
//
// Every program of workloads has the main() of workloads.cc:
//
//   PROGRAM DIR NAME [SETTING=NUMBER]...
//       Prints one line of JSON: the `calls` timed, the `ns` for each, the monotonic clock at the
//       end as `ended_ns`, and whatever the workload reported. bench/scale.h has the settings.
//   PROGRAM DIR clear
//       Removes what a workload left.
#pragma once

#include <initializer_list>
#include <string>

#include "bench/scale.h"

namespace arckfs_internal::bench {

// Workloads keep to this subdirectory, so that clearing can remove nothing else.
constexpr const char* kOwnDirectory = "arckfs-workload";

struct Timing {
  uint64_t calls;
  uint64_t elapsed_ns;

  double per_call_ns() const {
    return static_cast<double>(elapsed_ns) / static_cast<double>(calls);
  }
};

// A file that has workloads defines one of these, which adds them to its program by name.
struct Workloads {
  using Function = Timing (*)(const Scale&);
  Workloads(std::initializer_list<std::pair<const std::string_view, Function>> named);
};

// Adds a figure to the line of JSON. The name must need no escaping. Only the main thread may call
// it.
void report(const std::string& name, double value);

// Comparable between processes. With the setting `busy` it is slow, and stands still while the
// first processor is idle.
uint64_t monotonic_ns();

}  // namespace arckfs_internal::bench
