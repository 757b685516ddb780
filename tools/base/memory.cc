#include "tools/base/memory.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace arckfs_internal::tools {
namespace {

// A container may see its own group at `root`, with the rest of the path missing.
uint64_t least_cgroup_limit(const std::string& root, std::filesystem::path group,
                            const char* file) {
  uint64_t least = UINT64_MAX;
  for (;; group = group.parent_path()) {
    uint64_t limit = 0;
    if (std::ifstream(root / group.relative_path() / file) >> limit) least = std::min(least, limit);
    if (!group.has_relative_path()) return least;
  }
}

}  // namespace

uint64_t usable_memory() {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:GROUP. Version 2 names no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) {
      bytes = std::min(bytes, least_cgroup_limit("/sys/fs/cgroup", fields[2], "memory.max"));
    } else if (fields[1].find("memory") != std::string::npos) {
      bytes = std::min(
          bytes, least_cgroup_limit("/sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

}  // namespace arckfs_internal::tools
