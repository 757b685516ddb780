// Counts a pool's events with BPF. The tracer is a library of its own, which only `arckfs top`
// loads, so that no other subcommand pays for libbpf at start-up.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "corestate/base/result.h"
#include "tools/top/bpf/tally.h"

namespace arckfs_internal::tools {

using Tallies = std::map<uint32_t, top_tally>;
using Counters = std::bitset<TOP_COUNTERS>;

struct Sample {
  Tallies processes;
  Tallies files;
  uint64_t dropped_events = 0;  // for want of room in a table
  Counters measured;            // the rest have no source on this pool
};

struct TracedPool {
  dev_t st_dev;
  std::optional<dev_t> device;  // the module's, unless the pool is hosted
};

class Tracer {
 public:
  virtual ~Tracer() = default;

  // Attaches to the probes in a program or a library, in every process, present or future.
  // ENOENT if it has none.
  virtual Status watch(const std::string& path) = 0;
  // Every event is in exactly one sample. The first is empty, and starts the counting.
  virtual Result<Sample> take_sample() = 0;
};

// The library's one symbol is a pointer to this function.
using StartTracer = Result<std::unique_ptr<Tracer>> (*)(const TracedPool& pool);
inline constexpr const char* kStartTracerSymbol = "arckfs_start_tracer";

}  // namespace arckfs_internal::tools
