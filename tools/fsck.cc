// `arckfs fsck`: checks a whole pool and lists what is wrong with it.
#include "verifier/fsck.h"

#include <fmt/core.h>

#include "tools/commands.h"
#include "tools/messages.h"
#include "tools/size.h"

namespace arckfs_internal {
namespace {

std::string counted(uint64_t count, const char* one, const char* many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace

int fsck_command(const NamedPool& named) {
  Result<std::string> pool = choose_pool(named);
  if (!pool.ok()) return fail(pool.failure(), kFsckFailed);
  Result<FsckReport> report = check_pool(*pool);
  if (!report.ok()) return fail(about(*pool, report.failure()), kFsckFailed);

  for (const std::string& problem : report->problems) fmt::print("{}\n", printable(problem));
  if (report->problem_count > report->problems.size()) {
    fmt::print("and {} more\n", report->problem_count - report->problems.size());
  }
  const bool clean = report->problem_count == 0;
  fmt::print("{}: {}; {}, {}, {} of {} used\n", printable(*pool),
             clean ? "clean" : counted(report->problem_count, "problem", "problems"),
             counted(report->files, "file", "files"),
             counted(report->directories, "directory", "directories"),
             format_size(report->bytes_used), format_size(report->bytes_total));
  return clean ? 0 : kFsckDamaged;
}

}  // namespace arckfs_internal
