// Where `arckfs bench` runs its workloads: a pool and a tmpfs directory, side by side in a scratch
// directory that goes away with the arena.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/scale.h"
#include "corestate/base/result.h"
#include "tools/pool/attachment.h"

namespace arckfs_internal::tools {

enum class Side { kTmpfs, kArckfs };

// One of arckfs-workload's; see bench/workloads.h.
struct Workload {
  const char* name;
  const char* title;
  const char* kind;  // that program's name for it
  uint64_t io_bytes = 4096;
};

// Nanoseconds for each timed call.
struct Turn {
  double call_ns;
  double deferred_ns;  // from the workload's end until its process is gone and has been settled
};

// While an arena exists SIGINT, SIGTERM and SIGHUP only make take_turn() fail; the destructor
// cleans up and then lets the signal end the process. So there may be only one at a time.
class Arena {
 public:
  Arena();
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Call once, first. `parent` is on a tmpfs.
  Status prepare(const std::string& parent, uint64_t pool_bytes);

  // Runs a workload in a process of its own, then removes its files.
  Result<Turn> take_turn(Side side, const Workload& workload, bench::Scale scale);

 private:
  std::string pool() const { return scratch_ + "/pool"; }
  // Returns what the workload program printed, once the verifier has nothing left to do.
  Result<std::string> run_program(Side side, const std::vector<std::string>& arguments);
  Status wait_until_settled();

  std::string program_;
  std::string scratch_;
  std::optional<Attachment> attachment_;
};

}  // namespace arckfs_internal::tools
