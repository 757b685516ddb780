// Where `arckfs bench` runs its workloads: a pool and a tmpfs directory, side by side in a scratch
// directory that goes away with the arena.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "bench/scale.h"
#include "corestate/base/result.h"
#include "tools/pool/attachment.h"

namespace arckfs_internal::tools {

enum class Side { kTmpfs, kArckfs };

inline const char* name_of(Side side) { return side == Side::kTmpfs ? "tmpfs" : "ArckFS"; }

// tmpfs is first in turn 1. The sides then swap places each turn, so that neither always runs in
// the other's wake.
inline std::array<Side, 2> sides_in_turn(int turn) {
  if (turn % 2 != 0) return {Side::kTmpfs, Side::kArckfs};
  return {Side::kArckfs, Side::kTmpfs};
}

// On a terminal, replaces the current line.
void show_progress(const std::string& text);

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

// While an arena exists SIGINT, SIGTERM and SIGHUP only make its programs fail; the destructor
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

  // Runs a program that can see the side's directory. Returns what it printed, once the verifier
  // has nothing left to do.
  Result<std::string> run(Side side, std::vector<std::string> words);
  // The same for arckfs-workload, with the arguments that follow the directory.
  Result<std::string> run_workload(Side side, std::vector<std::string> arguments);

  // The kernel has no directory at ArckFS's path, so a preload that failed to load is noticed.
  std::string directory(Side side) const {
    return scratch_ + (side == Side::kTmpfs ? "/tmpfs" : "/arckfs");
  }
  // An unused name on tmpfs, for files that both sides read.
  std::string inputs() const { return scratch_ + "/inputs"; }

 private:
  std::string pool() const { return scratch_ + "/pool"; }
  Status wait_until_settled();

  std::string program_;
  std::string scratch_;
  std::optional<Attachment> attachment_;
};

}  // namespace arckfs_internal::tools
