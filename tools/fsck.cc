// `arckfs fsck`: checks a whole pool and lists what is wrong with it.
#include "admin/fsck/fsck.h"

#include <fmt/core.h>
#include <unistd.h>

#include "tools/base/layout.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/commands.h"
#include "tools/pool/holders.h"

namespace arckfs_internal::tools {
namespace {

// Rewrites one line of the terminal, when it would change.
admin::FsckOptions with_progress(bool repair) {
  if (isatty(STDERR_FILENO) == 0) return {repair};
  return {repair, [shown = std::string()](const char* stage, double done) mutable {
            const std::string line = fmt::format("\r{}: {:.0f}%\033[K", stage, 100 * done);
            if (std::exchange(shown, line) != line) fmt::print(stderr, "{}", line);
          }};
}

}  // namespace

int fsck_command(const std::string& pool, bool repair) {
  const admin::FsckOptions options = with_progress(repair);
  Result<admin::FsckReport> report = admin::check_pool(pool, options);
  if (options.progress) fmt::print(stderr, "\r\033[K");
  if (!report.ok()) return fail(about(pool, with_holders(report.failure(), pool)), kFsckFailed);

  for (const std::string& problem : report->problems) fmt::print("{}\n", printable(problem));
  if (report->problem_count > report->problems.size()) {
    fmt::print("and {} more\n", report->problem_count - report->problems.size());
  }
  for (const std::string& note : report->notes) fmt::print("{}\n", printable(note));
  if (report->bad_pages != 0) {
    fmt::print("{} retired for poison; {} lost data\n",
               counted(report->bad_pages, "page is", "pages are"),
               counted(report->files_with_losses, "file has", "files have"));
  }
  if (report->files_in_lost_and_found != 0) {
    fmt::print("{} now in lost+found\n",
               counted(report->files_in_lost_and_found, "file is", "files are"));
  }
  const bool clean = report->problem_count == 0;
  if (report->bytes_total == 0) {
    fmt::print("{}: {}; it cannot be checked until it is repaired\n", printable(pool),
               counted(report->problem_count, "problem", "problems"));
    return kFsckDamaged;
  }
  fmt::print("{}: {}; {}, {}, {} of {} used\n", printable(pool),
             clean ? "clean"
                   : counted(report->problem_count, "problem", "problems") +
                         (report->repaired ? " repaired" : ""),
             counted(report->files, "file", "files"),
             counted(report->directories, "directory", "directories"),
             format_size(report->bytes_used), format_size(report->bytes_total));
  return clean ? 0 : report->repaired ? kFsckRepaired : kFsckDamaged;
}

}  // namespace arckfs_internal::tools
