// Checks a whole pool, with the checks that the verifier makes at a hand-off.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "corestate/result.h"

namespace arckfs_internal {

class Engine;

struct FsckReport {
  std::vector<std::string> problems;  // one line each; the first thousand
  uint64_t problem_count = 0;         // zero for a clean pool
  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes_used = 0;
  uint64_t bytes_total = 0;
};

// Stops an idle verifier and finishes any recovery, as opening the pool would; changes nothing
// else. Fails with EBUSY while programs are attached.
Result<FsckReport> check_pool(const std::string& path);

// The check itself, of a pool that has been recovered and has no clients.
FsckReport check_settled(Engine& engine);

}  // namespace arckfs_internal
