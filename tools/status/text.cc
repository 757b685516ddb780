// The details of a survey, for a person. A part with nothing in it is left out.
#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "controller/rendezvous/live_copy.h"
#include "tools/base/layout.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/status/forms.h"

namespace arckfs_internal::tools {
namespace {

std::string cell(const Json& value) {
  return value.is_null() ? "?" : value.is_string() ? value.get<std::string>() : value.dump();
}

std::string user_of(const Json& row) {
  return row["uid"].is_null() ? "?" : printable(user_name(row["uid"].get<uid_t>()));
}

std::string file_of(const Json& row) {
  if (!row["path"].is_null() || row["inode"].is_null()) return cell(row["path"]);
  return "inode " + cell(row["inode"]);
}

std::string duration_of(const Json& seconds) {
  return format_duration(static_cast<uint64_t>(seconds.get<double>() * 1e9));
}

std::string process_of(const Json& row) {
  if (row["uid"].is_null()) return "another user's process";
  if (row["pid"].is_null()) return "a process of " + user_of(row) + " in another namespace";
  return fmt::format("process {} ({}, {})", cell(row["pid"]), cell(row["command"]), user_of(row));
}

std::string wait_as_text(const Json& wait) {
  const std::map<std::string, std::string> aims{{"lease", file_of(wait)},
                                                {"lock", "a lock on " + file_of(wait)},
                                                {"space", "space"},
                                                {"verifier", "a verifier"},
                                                {"turn", "its turn"}};
  return fmt::format("{} has waited {} for {}{}\n", process_of(wait), duration_of(wait["seconds"]),
                     aims.at(wait["for"]),
                     wait["holder"].is_null() ? "" : ", held by " + process_of(wait["holder"]));
}

using Cells = std::vector<std::string>;

std::string table_of(const Json& rows, Cells headings, Cells (*cells_of)(const Json&)) {
  TextTable table{std::move(headings)};
  for (const Json& row : rows) table.push_back(cells_of(row));
  return rows.empty() ? "" : "\n" + format_table(std::move(table));
}

Cells device_cells(const Json& device) {
  return {format_size(device["bytes_free"]), format_size(device["bytes_total"]),
          device["numa_node"].is_null() ? "-" : cell(device["numa_node"]), cell(device["path"])};
}

Cells client_cells(const Json& client) {
  return {cell(client["pid"]),
          user_of(client),
          cell(client["read_leases"]),
          cell(client["write_leases"]),
          client["protected"] ? "yes" : "no",
          cell(client["command"])};
}

Cells lease_cells(const Json& lease) {
  const Json& recalled = lease["recalled_seconds"];
  return {cell(lease["pid"]), recalled.is_null() ? "-" : duration_of(recalled) + " ago",
          file_of(lease)};
}

Cells lock_cells(const Json& lock) {
  const std::string last = lock["last"].is_null() ? "end" : cell(lock["last"]);
  return {cell(lock["pid"]), cell(lock["kind"]), lock["exclusive"] ? "exclusive" : "shared",
          cell(lock["first"]) + "-" + last, file_of(lock)};
}

std::string time_of(const Json& row) {
  return fmt::format("{:%F %T}", fmt::localtime(row["time"].get<time_t>()));
}

Cells eviction_cells(const Json& eviction) {
  return {time_of(eviction), cell(eviction["pid"]), user_of(eviction), file_of(eviction)};
}

Cells rollback_cells(const Json& rollback) {
  const Json& other = rollback["along_with"];
  return {time_of(rollback), cell(rollback["pid"]), user_of(rollback), cell(rollback["rule"]),
          other.is_null() ? file_of(rollback) : "a new file, along with " + cell(other)};
}

std::string clients_as_text(const Json& survey) {
  const Json& clients = survey["processes"];
  const uint64_t all = survey["clients"];
  std::string text = table_of(
      clients, {"PID", "<USER", "READING", "WRITING", "<PROTECTED", "CLIENT"}, client_cells);
  if (survey["controller"] == "kernel" && geteuid() != 0 && all > clients.size()) {
    text += fmt::format("{}{} of other users\n", text.empty() ? "\n" : "and ",
                        counted(all - clients.size(), "client", "clients"));
  }
  return text;
}

std::string leases_as_text(const Json& survey) {
  const Json& leases = survey["write_leases"];
  uint64_t unlisted = 0;
  for (const Json& client : survey["processes"]) {
    const uint64_t held = client["write_leases"];
    unlisted += held - std::min<uint64_t>(held, ARCKFS_LISTED_LEASES);
  }
  return table_of(leases, {"PID", "RECALLED", "WRITE LEASE ON"}, lease_cells) +
         (unlisted != 0 ? fmt::format("and {} more\n", unlisted) : "");
}

std::string health_as_text(const Json& survey) {
  std::string text;
  if (survey["controller"] == "kernel")
    text += summary_line("evictions", cell(survey["evictions"]));
  if (survey["verifier"] == "unresponsive") {
    text += "\nThe verifier is unresponsive: it is stopped, hung or busy. Hand-offs wait for it.\n";
  } else if (survey["verifier"] == "down" && survey["running"]) {
    text += "\nThe verifier is down. Hand-offs wait until one is started.\n";
  }
  return text;
}

std::string evictions_as_text(const Json& survey) {
  return table_of(survey["recent_evictions"], {"<EVICTED", "PID", "<USER", "STUCK IN"},
                  eviction_cells);
}

}  // namespace

std::string unanswered_as_text(const Json& survey) {
  return summary_line("pool", cell(survey["pool"])) +
         summary_line("controller", cell(survey["controller"])) + health_as_text(survey) +
         evictions_as_text(survey);
}

std::string details_as_text(const Json& survey) {
  std::string text = health_as_text(survey);
  if (survey["live_copy"]) text += "\nWarning: " + controller::live_copy_warning() + ".\n";
  if (const Json& unsettled = survey["unsettled_files"]; !unsettled.is_null() && unsettled != 0) {
    text += fmt::format("\nThe next verifier will settle {} being written.\n",
                        counted(unsettled, "file that was", "files that were"));
  }
  if (!survey["waits"].empty()) text += "\n";
  for (const Json& wait : survey["waits"]) text += wait_as_text(wait);
  text += table_of(survey["devices"], {"FREE", "SIZE", "NODE", "DEVICE"}, device_cells);
  text += clients_as_text(survey);
  text += leases_as_text(survey);
  text += table_of(survey["locks"], {"PID", "<BY", "<MODE", "<BYTES", "LOCK ON"}, lock_cells);
  if (survey["locks"].size() >= kMostListedLocks) text += "and perhaps more\n";
  text += evictions_as_text(survey);
  return text + table_of(survey["recent_rollbacks"],
                         {"<ROLLED BACK", "PID", "<USER", "<RULE", "FILE"}, rollback_cells);
}

}  // namespace arckfs_internal::tools
