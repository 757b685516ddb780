// Gathers the facts that `arckfs status` shows. It takes no lease.
#pragma once

#include <arckfs/arckfs.h>

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "controller/abi/abi.h"
#include "corestate/result.h"

namespace arckfs_internal {

inline constexpr size_t kMostListedLocks = 1000;

struct Survey {
  struct Device {
    std::optional<std::string> path;
    int32_t node = -1;
    uint64_t bytes_total = 0;
    uint64_t bytes_free = 0;
  };

  const std::vector<arckfs_fact>& about(arckfs_topic topic) const { return facts[topic]; }

  arckfs_status status{};  // its strings are constants
  arckfs_process verifier{};
  bool running = false;
  uint64_t unsettled_files = 0;  // of a pool that is not
  std::vector<Device> devices;
  std::array<std::vector<arckfs_fact>, ARCKFS_ABOUT_ROLLBACKS + 1> facts;
  std::map<uint32_t, std::string> paths;  // by inode, of those that were found
};

// `may_start` lets it start a hosted verifier. A pool that has none is read as it lies.
Result<Survey> take_survey(const std::string& pool, bool may_start, bool with_paths);

}  // namespace arckfs_internal
