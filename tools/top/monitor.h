// Watches one pool with the tracer, and puts names and an order to what it counts.
#pragma once

#include <chrono>
#include <memory>
#include <set>
#include <string>

#include "tools/pool/pool_image.h"
#include "tools/top/report.h"

namespace arckfs_internal::tools {

class Monitor {
 public:
  // Without the privilege for BPF it fails before it has tried any.
  static Result<Monitor> start(const std::string& pool, bool hosted);

  // Adds a program or library, beyond those of this installation.
  Status watch(const std::string& path);
  // What has happened since the last call. The first starts the counting.
  Result<Activity> take_activity();

 private:
  std::unique_ptr<Tracer> tracer_;
  std::set<std::pair<dev_t, ino_t>> watched_;
  std::optional<std::chrono::steady_clock::time_point> sampled_;
  // Paths are read straight from the medium: asking as a client would cause hand-offs.
  PoolImage image_;
};

}  // namespace arckfs_internal::tools
