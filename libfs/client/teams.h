// Which copy threads a client may have, and where they run: a team for each node that has a device.
#pragma once

#include <sched.h>

#include <array>
#include <vector>

#include "corestate/format/format.h"

namespace arckfs_internal::libfs {

struct Team {
  static constexpr size_t kMostThreads = 4;

  cpu_set_t cpus;
  size_t threads;
};

struct Teams {
  static constexpr size_t kMost = ARCKFS_MAX_DEVICES;

  std::vector<Team> all;
  std::array<uint8_t, ARCKFS_MAX_REGIONS> of_region{};
};

// Within the processors that the calling thread may use; none if that is only one. `nodes` are
// those of the regions, or -1. A node that has none of those processors is served from them all.
Teams plan_teams(const arckfs_geometry& geometry,
                 const std::array<int32_t, ARCKFS_MAX_REGIONS>& nodes);

}  // namespace arckfs_internal::libfs
