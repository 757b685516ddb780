#include "libfs/client/teams.h"

#include <fcntl.h>

#include <algorithm>

#include "corestate/base/mapping.h"
#include "libfs/base/no_cancel.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {
namespace {

// Linux lists them as "0-3,8,10-11".
cpu_set_t cpus_of_node(int32_t node) {
  const NoCancel no_cancel;
  const std::string path = "/sys/devices/system/node/node" + std::to_string(node) + "/cpulist";
  const Descriptor file(node >= 0 ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  std::string list(kPageBytes, '\0');
  cpu_set_t cpus{};
  if (!file.valid() || read(file.get(), list.data(), list.size()) <= 0) return cpus;
  for (char* at = list.data(); *at >= '0' && *at <= '9'; at += *at == ',' ? 1 : 0) {
    const size_t first = std::strtoul(at, &at, 10);
    const size_t last = *at == '-' ? std::strtoul(at + 1, &at, 10) : first;
    for (size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &cpus);
  }
  return cpus;
}

}  // namespace

Teams plan_teams(const arckfs_geometry& geometry,
                 const std::array<int32_t, ARCKFS_MAX_REGIONS>& nodes) {
  Teams teams;
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return teams;
  for (size_t region = 0; region < geometry.region_count; ++region) {
    cpu_set_t cpus = cpus_of_node(nodes[region]);
    CPU_AND(&cpus, &cpus, &allowed);
    if (CPU_COUNT(&cpus) == 0) cpus = allowed;
    const auto is_there = [&](const Team& team) { return CPU_EQUAL(&team.cpus, &cpus); };
    const size_t team = std::ranges::find_if(teams.all, is_there) - teams.all.begin();
    if (team == Teams::kMost) continue;
    if (team == teams.all.size()) {
      teams.all.push_back({cpus, std::min<size_t>(CPU_COUNT(&cpus), Team::kMostThreads)});
    }
    teams.of_region[region] = team;
  }
  return teams;
}

}  // namespace arckfs_internal::libfs
