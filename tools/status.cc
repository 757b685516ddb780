// `arckfs status`: a pool's space, clients and verdicts, for a person or as JSON.
#include "tools/status.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/attachment.h"
#include "tools/commands.h"
#include "tools/messages.h"
#include "tools/size.h"

namespace arckfs_internal {
namespace {

bool names_a_rollback(const arckfs_status& status) {
  return status.rollbacks != 0 && status.rollback_rule != nullptr;
}

}  // namespace

Json status_as_json(const std::string& pool, const arckfs_status& status) {
  Json last_rollback;
  if (names_a_rollback(status)) {
    last_rollback = {{"rule", status.rollback_rule},
                     {"inode", status.rollback_inode},
                     {"pid", status.rollback_pid},
                     {"uid", status.rollback_uid}};
  }
  return {
      {"pool", printable(pool)},
      {"controller", status.controller},
      {"persistence", status.persistence},
      {"emulated", status.emulated != 0},
      {"bytes_total", status.bytes_total},
      {"bytes_free", status.bytes_free},
      {"daemon_pid", status.daemon_pid},
      {"clients", status.clients},
      {"handoffs", status.handoffs},
      {"verifications", status.verifications},
      {"rollbacks", status.rollbacks},
      {"waiting_for_pid", status.waiting_for_pid != 0 ? Json(status.waiting_for_pid) : Json()},
      {"last_rollback", last_rollback},
  };
}

std::string status_as_text(const std::string& pool, const arckfs_status& status) {
  std::string text;
  const auto line = [&](const char* label, const auto& value) {
    text += fmt::format("{:<15}{}\n", label, value);
  };
  line("pool", printable(pool));
  if (std::string_view(status.controller) == "hosted") {
    line("controller", fmt::format("hosted, in process {}", status.daemon_pid));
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
  if (names_a_rollback(status)) {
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

int status_command(const NamedPool& named, bool json) {
  Result<std::string> pool = choose_pool(named);
  if (!pool.ok()) return fail(pool.failure(), kExitFailure);
  Result<Attachment> attachment = Attachment::attach(*pool);
  if (!attachment.ok()) return fail(attachment.failure(), kExitFailure);
  Result<arckfs_status> status = attachment->status();
  if (!status.ok()) return fail(status.failure(), kExitFailure);
  fmt::print("{}",
             json ? status_as_json(*pool, *status).dump(2) + "\n" : status_as_text(*pool, *status));
  return 0;
}

}  // namespace arckfs_internal
