// Lays out a report of `arckfs top`. One list of columns serves both the tables and the JSON.
#include "tools/top/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/base/layout.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/status/summary.h"

namespace arckfs_internal::tools {
namespace {

std::string format_count(uint64_t count) { return std::to_string(count); }

struct Column {
  top_counter counter;
  const char* key;
  const char* heading;
  std::string (*format)(uint64_t);
  bool for_files = false;
};

constexpr std::array<Column, TOP_COUNTERS> kColumns = {{
    {TOP_CALLS, "calls", "CALLS", format_count},
    {TOP_BYTES_READ, "bytes_read", "READ", format_size},
    {TOP_BYTES_WRITTEN, "bytes_written", "WRITTEN", format_size},
    {TOP_REQUESTS, "requests", "REQUESTS", format_count},
    {TOP_FAULTS, "faults", "FAULTS", format_count},
    {TOP_HANDOFFS, "handoffs", "HAND-OFFS", format_count, true},
    {TOP_RECALL_WAITS, "recall_waits", "WAITS", format_count, true},
    {TOP_RECALL_WAIT_NS, "recall_wait_ns", "WAITED", format_duration, true},
    {TOP_VERIFICATIONS, "verifications", "VERIFIED", format_count},
    {TOP_VERIFICATION_NS, "verification_ns", "TOOK", format_duration, true},
    {TOP_LONGEST_VERIFICATION_NS, "longest_verification_ns", "LONGEST", format_duration},
    {TOP_ROLLBACKS, "rollbacks", "ROLLBACKS", format_count, true},
}};

struct Subject {
  const char* number_key;
  const char* name_key;
  const char* number_heading;
  const char* name_heading;
  bool is_file;

  bool has(const Column& column) const { return column.for_files || !is_file; }
};

constexpr Subject kProcess{"pid", "command", "PID", "COMMAND", false};
constexpr Subject kFile{"inode", "path", "INODE", "CONTENDED FILE", true};

Json rows_as_json(const Subject& subject, const std::vector<Activity::Row>& rows,
                  const Counters& measured) {
  Json list = Json::array();
  for (const Activity::Row& row : rows) {
    Json& object = list.emplace_back();
    object[subject.number_key] = row.number;
    object[subject.name_key] = row.name ? Json(printable(*row.name)) : Json();
    for (const Column& column : kColumns) {
      if (!subject.has(column)) continue;
      object[column.key] =
          measured[column.counter] ? Json(row.tally.counts[column.counter]) : Json();
    }
  }
  return list;
}

// A blank line, the headings, and the rows. The name comes last, where its length does no harm.
std::string rows_as_text(const Subject& subject, const std::vector<Activity::Row>& rows,
                         const Counters& measured) {
  TextTable table(1 + rows.size());
  const auto add_column = [&](const char* heading, const auto& cell_of) {
    table[0].emplace_back(heading);
    for (size_t i = 0; i < rows.size(); ++i) table[i + 1].push_back(cell_of(rows[i]));
  };
  add_column(subject.number_heading, [](const auto& row) { return format_count(row.number); });
  for (const Column& column : kColumns) {
    if (!subject.has(column) || !measured[column.counter]) continue;
    add_column(column.heading,
               [&](const auto& row) { return column.format(row.tally.counts[column.counter]); });
  }
  add_column(subject.name_heading,
             [](const auto& row) { return printable(row.name.value_or("?")); });
  return "\n" + format_table(std::move(table));
}

}  // namespace

std::string report_as_json(const Report& report) {
  Json object = {{"status", status_as_json(report.pool, report.status)},
                 {"untraced", report.untraced ? Json(printable(*report.untraced)) : Json()},
                 {"seconds", nullptr},
                 {"processes", nullptr},
                 {"files", nullptr},
                 {"dropped_events", nullptr}};
  if (const std::optional<Activity>& activity = report.activity) {
    object["seconds"] = activity->seconds;
    object["processes"] = rows_as_json(kProcess, activity->processes, activity->measured);
    object["files"] = rows_as_json(kFile, activity->files, activity->measured);
    object["dropped_events"] = activity->dropped_events;
  }
  return object.dump() + "\n";
}

std::string report_as_text(const Report& report, size_t most_lines) {
  std::string text = status_as_text(report.pool, report.status);
  if (!report.activity) return text;
  const Activity& activity = *report.activity;

  text += fmt::format("\nIn the last {:.1f} s", activity.seconds);
  if (activity.dropped_events != 0) {
    text += fmt::format(", leaving out {} events that found no room", activity.dropped_events);
  }
  text += ":\n";
  const std::string files =
      activity.files.empty() ? "" : rows_as_text(kFile, activity.files, activity.measured);

  const size_t other_lines = std::ranges::count(text + files, '\n') + 2;
  const size_t room = std::max(most_lines, other_lines + 3) - other_lines;
  std::vector<Activity::Row> shown = activity.processes;
  if (shown.size() > room) shown.resize(room - 1);
  text += rows_as_text(kProcess, shown, activity.measured);
  if (const size_t hidden = activity.processes.size() - shown.size()) {
    text += fmt::format("and {} more\n", hidden);
  }
  return text + files;
}

}  // namespace arckfs_internal::tools
