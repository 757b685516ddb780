// `arckfs top`: what each process is doing with a pool, again and again.
#include <sys/ioctl.h>

#include <thread>

#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/pool/attachment.h"
#include "tools/top/monitor.h"

namespace arckfs_internal::tools {
namespace {

std::string explain(const std::string& untraced) {
  return untraced + "; showing only the controller's counters";
}

// On a terminal, a live report takes the place of the last.
std::string render(const Report& report, const TopOptions& options) {
  if (options.json) return report_as_json(report);
  if (options.once) return report_as_text(report, SIZE_MAX);
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0) {
    return report_as_text(report, SIZE_MAX) + "\n";
  }
  constexpr const char* kClearAndStopWrapping = "\033[H\033[J\033[?7l";
  constexpr const char* kWrap = "\033[?7h";
  std::string screen = report_as_text(report, window.ws_row - 1);
  if (report.untraced) screen += "\n" + printable(explain(*report.untraced)) + "\n";
  return kClearAndStopWrapping + screen + kWrap;
}

Status show(const std::string& pool, const TopOptions& options) {
  ASSIGN_OR_RETURN(attachment, Attachment::attach(pool, ARCKFS_INSPECTOR));
  Result<arckfs_status> status = attachment.status();
  if (!status.ok()) return status.failure();
  Report report{pool, {}, {}, {}};
  Result<Monitor> monitor = Monitor::start(pool, status->controller == std::string_view("hosted"));
  if (monitor.ok()) {
    for (const std::string& path : options.probes) {
      if (Status watched = monitor->watch(path); !watched.ok()) return watched;
    }
  } else {
    report.untraced = monitor.failure().cause;
    complain(explain(*report.untraced));
  }

  for (bool first = true;; first = false) {
    if (!first)
      std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
    if (monitor.ok()) {
      Result<Activity> activity = monitor->take_activity();
      if (!activity.ok()) return activity.failure();
      if (first && options.once) continue;  // it is empty
      report.activity = std::move(*activity);
    }
    status = attachment.status();
    if (!status.ok()) return status.failure();
    report.status = *status;
    if (std::fputs(render(report, options).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
      return kOk;  // main() reports lost output
    }
    if (options.once) return kOk;
  }
}

}  // namespace

int top_command(const std::string& pool, const TopOptions& options) {
  const Status shown = show(pool, options);
  return shown.ok() ? 0 : fail(shown.failure(), kExitFailure);
}

}  // namespace arckfs_internal::tools
