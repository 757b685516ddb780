// `arckfs log`: shows what a pool's on-demand verifiers have logged.
#include "verifier/daemon/log.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "controller/rendezvous/node.h"
#include "tools/base/messages.h"
#include "tools/commands.h"

namespace arckfs_internal::tools {
namespace {

// The verifier has escaped its names already, so a backslash stays as it is.
void print_log(const std::string& text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    std::vector<std::string> parts = absl::StrSplit(line, '\\');
    for (std::string& part : parts) part = printable(part);
    fmt::print("{}\n", absl::StrJoin(parts, "\\"));
  }
}

}  // namespace

int log_command(const std::string& pool) {
  if (const std::optional<std::string> node = controller::node_of(pool);
      node && access(node->c_str(), F_OK) == 0) {
    complain(pool + ": the kernel module serves it, so its verifier logs to syslog or the journal");
    return kExitFailure;
  }
  Result<hosted::PoolFile> file = hosted::PoolFile::open(controller::medium_of(pool));
  if (!file.ok()) return fail(about(pool, file.failure()), kExitFailure);
  const service::PoolLog log = service::read_log(*file);
  print_log(log.text);
  for (const uid_t user : log.unreadable) {
    complain(fmt::format(
        "{}: a verifier of user {} has logged more, which only that user and root can read", pool,
        user_name(user)));
  }
  return 0;
}

void take_log(const service::PoolLog& log) {
  print_log(log.text);
  if (std::fflush(stdout) == 0) service::remove_log(log);
}

}  // namespace arckfs_internal::tools
