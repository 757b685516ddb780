// Gathers the facts that `arckfs status` shows. It takes no lease.
#pragma once

#include <arckfs/arckfs.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "controller/abi/ioctl.h"
#include "corestate/base/result.h"

namespace arckfs_internal::tools {

inline constexpr size_t kMostListedLocks = 1000;

enum class VerifierState { kUp, kDown, kUnresponsive };

struct Survey {
  struct Device {
    std::optional<std::string> path;
    int32_t node = -1;
    uint64_t bytes_total = 0;
    uint64_t bytes_free = 0;
  };

  const std::vector<arckfs_fact>& about(arckfs_topic topic) const { return facts[topic]; }

  std::span<const arckfs_eviction> recent_evictions() const {
    return {health.recent, std::min<uint64_t>(health.evictions, ARCKFS_RECENT_EVICTIONS)};
  }

  arckfs_status status{};  // its strings are constants
  arckfs_process verifier{};
  VerifierState verifier_state = VerifierState::kDown;
  arckfs_health health{};  // all zero unless the module has the pool
  bool answered = true;    // if not, nothing below is known but `running`
  bool running = false;
  bool live_copy = false;
  uint64_t unsettled_files = 0;  // of a pool that is not running
  std::vector<Device> devices;
  std::array<std::vector<arckfs_fact>, ARCKFS_ABOUT_ROLLBACKS + 1> facts;
  std::map<uint32_t, std::string> paths;  // by inode, of those that were found
};

// `may_start` lets it start a hosted verifier. A pool that has none is read as it lies. It may wait
// for ever for a verifier, so it calls `progress` after each step.
Result<Survey> take_survey(const std::string& pool, bool may_start, bool with_paths,
                           const std::function<void()>& progress);

// Whether `pool` is the name of a node that the module has not made.
bool is_missing_node(const std::string& pool);

// What is known of a pool whose controller does not answer, or whose node is missing. It waits for
// nothing.
Survey survey_unanswered(const std::string& pool);

// Whether the module has the pool, and knows its verifier to be down or hung.
bool verifier_has_failed(const std::string& pool);

}  // namespace arckfs_internal::tools
