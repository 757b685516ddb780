// A process that minds its own files while a workload loads the file system.
#pragma once

#include "bench/measure.h"

namespace arckfs_internal::bench {

// The part of a workload in which the bystander's calls count. Any of its processes may use this.
class Window {
 public:
  void open() { is_open_ = true; }
  void close() { is_open_ = false; }
  bool is_open() const { return is_open_; }

 private:
  std::atomic<bool> is_open_ = false;
};

// Returns load(window). With the setting `bystander`, it runs that in a child, which must not
// report(), beside another that makes up to so many rounds of calls. It reports their 99th
// percentiles as `flock_us`, `open_us` and `append_us`, the greatest of those as `p99_us`, and the
// longest call as `longest_us`.
Timing beside_bystander(const Scale& scale, const std::function<Timing(Window&)>& load);

}  // namespace arckfs_internal::bench
