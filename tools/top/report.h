// What `arckfs top` has to say of one interval, for a person or as JSON.
#pragma once

#include <arckfs/arckfs.h>

#include <optional>
#include <string>
#include <vector>

#include "tools/top/tracer.h"

namespace arckfs_internal::tools {

struct Activity {
  struct Row {
    uint32_t number;                  // a pid or an inode
    std::optional<std::string> name;  // its command or path, as bytes
    top_tally tally;
  };

  double seconds;
  std::vector<Row> processes;  // the busiest first
  std::vector<Row> files;      // the most contended first
  uint64_t dropped_events;
  Counters measured;
};

struct Report {
  std::string pool;
  arckfs_status status;
  std::optional<Activity> activity;
  std::optional<std::string> untraced;  // why there is no activity
};

// One line.
std::string report_as_json(const Report& report);
// Leaves out the least busy processes, if it must, to stay within `most_lines`.
std::string report_as_text(const Report& report, size_t most_lines);

}  // namespace arckfs_internal::tools
