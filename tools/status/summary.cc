#include "tools/status/summary.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "controller/abi/abi.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"

namespace arckfs_internal::tools {
namespace {

bool names_a_rollback(const arckfs_status& status) {
  return status.rollbacks != 0 && status.rollback_rule != nullptr;
}

}  // namespace

Json unless(uint64_t none, uint64_t number) { return number != none ? Json(number) : Json(); }

Json status_as_json(const std::string& pool, const arckfs_status& status) {
  Json last_rollback;
  if (names_a_rollback(status)) {
    last_rollback = {{"rule", status.rollback_rule},
                     {"inode", unless(0, status.rollback_inode)},
                     {"pid", unless(0, status.rollback_pid)},
                     {"uid", unless(ARCKFS_WITHHELD, status.rollback_uid)}};
  }
  return {
      {"pool", printable(pool)},
      {"controller", status.controller},
      {"persistence", status.persistence},
      {"emulated", status.emulated != 0},
      {"bytes_total", status.bytes_total},
      {"bytes_free", status.bytes_free},
      {"daemon_pid", unless(0, status.daemon_pid)},
      {"clients", status.clients},
      {"handoffs", status.handoffs},
      {"verifications", status.verifications},
      {"rollbacks", status.rollbacks},
      {"waiting_for_pid", unless(0, status.waiting_for_pid)},
      {"last_rollback", last_rollback},
  };
}

std::string summary_line(std::string_view label, std::string_view value) {
  return fmt::format("{:<15}{}\n", label, value);
}

std::string status_as_text(const std::string& pool, const arckfs_status& status) {
  std::string text;
  const auto line = [&](const char* label, const auto& value) {
    text += summary_line(label, fmt::format("{}", value));
  };
  line("pool", printable(pool));
  if (std::string_view(status.controller) == "hosted") {
    line("controller", status.daemon_pid != 0
                           ? fmt::format("hosted, in process {}", status.daemon_pid)
                           : "hosted, in another pid namespace");
  } else if (std::string_view(status.controller) == "none") {
    line("controller", "none; the pool is stopped");
  } else {
    line("controller", status.controller);
    line("verifier", status.daemon_pid != 0 ? fmt::format("process {}", status.daemon_pid)
                                            : "none in sight; without one, hand-offs wait");
  }
  line("persistence", describe_persistence(status.persistence, status.emulated != 0));
  line("space", format_size(status.bytes_free) + " free of " + format_size(status.bytes_total));
  line("clients", status.clients);
  line("hand-offs", status.handoffs);
  line("verifications", status.verifications);
  line("rollbacks", status.rollbacks);
  if (names_a_rollback(status) && status.rollback_uid == ARCKFS_WITHHELD) {
    line("last rollback", fmt::format("{} (by another user)", status.rollback_rule));
  } else if (names_a_rollback(status)) {
    line("last rollback",
         fmt::format("{} (inode {}, process {}, user {})", status.rollback_rule,
                     status.rollback_inode, status.rollback_pid, status.rollback_uid));
  }
  if (status.waiting_for_pid != 0) {
    line("waiting for",
         fmt::format("process {}, which is holding up a hand-off", status.waiting_for_pid));
  }
  return text;
}

}  // namespace arckfs_internal::tools
