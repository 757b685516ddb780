// `arckfs run` in full: with a default pool that has yet to be made, or with a report.
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/launch.h"
#include "tools/report.h"
#include "tools/stand_by.h"

namespace arckfs_internal::tools {
namespace {

// Returns the command's wait status.
Result<int> run_and_report(char* const* command) {
  ASSIGN_OR_RETURN(made, RunReport::create());
  const RunReport& report = *made;
  setenv(frontends::kReportVariable.data(), report.path().c_str(), 1);
  Result<int> status = stand_by([&] { return become_command(command, &report.tally()); });
  if (!status.ok()) return status;
  const std::unique_ptr<frontends::Tally> tally = report.copy_tally();
  if (tally == nullptr) {
    complain("no report: a program has truncated or removed " + report.path());
    return status;
  }
  const int exit_status = WIFEXITED(*status) ? WEXITSTATUS(*status) : 0;
  const bool never_ran =
      tally->programs == 0 && (exit_status == kRunNotFound || exit_status == kRunCannotExecute);
  if (!never_ran) std::fputs(report_text(*tally).c_str(), stderr);
  return status;
}

}  // namespace

int run_command(const NamedPool& named, const RunOptions& options, char* const* command) {
  // As in `arckfs run POOL -- COMMAND`, for which no default pool must be made.
  if (!named && command[1] != nullptr && command[1] == std::string_view("--") &&
      std::strchr(command[0], '/') != nullptr && access(command[0], X_OK) != 0 && errno == EACCES) {
    complain(std::string(command[0]) + " is not a program; name a pool with --pool");
    return kRunCannotExecute;
  }
  const auto find_pool = [&] { return choose_or_make_pool(named); };
  if (Status ready = prepare_environment(options, find_pool); !ready.ok()) {
    return fail(ready.failure(), kRunFailed);
  }
  if (!options.report) return become_command(command, nullptr);
  Result<int> status = run_and_report(command);
  return status.ok() ? end_as(*status) : fail(status.failure(), kRunFailed);
}

}  // namespace arckfs_internal::tools
