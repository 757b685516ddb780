// Times the jobs of bench/everyday.sh on ArckFS and on tmpfs, and compares their results.
#include "tools/bench_everyday.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <map>

#include "bench/quantile.h"
#include "bench/workloads.h"
#include "corestate/base/units.h"
#include "tools/base/installation.h"
#include "tools/base/messages.h"

namespace arckfs_internal::tools {
namespace {

constexpr const char* kEverydayPart = "../libexec/arckfs-everyday";

class EverydayScript {
 public:
  EverydayScript(Arena& arena, std::string path) : arena_(arena), path_(std::move(path)) {}

  Result<std::vector<EverydayJob>> list() {
    Result<std::string> lines = arena_.run(Side::kTmpfs, {"/bin/sh", path_, "list"});
    if (!lines.ok()) return lines.failure();
    std::vector<EverydayJob> jobs;
    for (const absl::string_view line : absl::StrSplit(*lines, '\n')) {
      const std::vector<std::string> fields = absl::StrSplit(line, '\t');
      if (fields.size() != 4) return Failure{EIO, "unexpected output: " + *lines};
      jobs.push_back({fields[0], fields[3], fields[1] == "programs",
                      fields[2] == "-" ? std::nullopt : std::optional(fields[2])});
    }
    return jobs;
  }

  Status prepare(uint64_t names) {
    Result<std::string> said =
        arena_.run_workload(Side::kTmpfs, {"source_tree", fmt::format("names={}", names)});
    if (!said.ok()) return said.failure();
    const std::string made = arena_.directory(Side::kTmpfs) + '/' + bench::kOwnDirectory;
    if (std::rename(made.c_str(), arena_.inputs().c_str()) != 0) return system_failure(made);
    said = arena_.run(Side::kTmpfs, {"/bin/sh", path_, "prepare", arena_.inputs()});
    if (!said.ok()) return said.failure();
    return kOk;
  }

  // Adds a time to each job that is not skipped, and then removes their files.
  Status take_turn(Side side, std::vector<EverydayJob>& jobs) {
    Result<std::string> said =
        arena_.run(side, {"/bin/sh", path_, "begin", arena_.inputs(), arena_.directory(side)});
    if (!said.ok()) return said.failure();
    for (EverydayJob& job : jobs) {
      if (job.missing) continue;
      const std::string doing = fmt::format("{} on {}", job.title, name_of(side));
      show_progress(doing);
      const Status done = time_and_check(side, job);
      show_progress("");
      if (!done.ok()) return about(doing, done.failure());
    }
    said = arena_.run_workload(side, {"clear"});
    if (!said.ok()) return about("clearing up after the everyday jobs", said.failure());
    return kOk;
  }

 private:
  Status time_and_check(Side side, EverydayJob& job) {
    const auto step = [&](const char* name) {
      return arena_.run(
          side, {"/bin/sh", path_, name, arena_.inputs(), arena_.directory(side), job.name});
    };
    const uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
    if (Result<std::string> ran = step("run"); !ran.ok()) return ran.failure();
    const double elapsed_ms = static_cast<double>(now_ns(CLOCK_MONOTONIC) - start_ns) / 1e6;
    (side == Side::kArckfs ? job.arckfs_ms : job.tmpfs_ms).push_back(elapsed_ms);

    Result<std::string> result = step("check");
    if (!result.ok()) return result.failure();
    if (first_results_.try_emplace(job.name, *result).first->second != *result) {
      return Failure{EIO, "its result differs from that on tmpfs"};
    }
    return kOk;
  }

  Arena& arena_;
  std::string path_;
  std::map<std::string, std::string> first_results_;  // by job; tmpfs takes the first turn
};

}  // namespace

double EverydayJob::speedup() const { return bench::median(tmpfs_ms) / bench::median(arckfs_ms); }

Result<std::vector<EverydayJob>> measure_everyday(Arena& arena, uint64_t names, int turns) {
  Result<std::string> path = find_part(kEverydayPart);
  if (!path.ok()) return path.failure();
  EverydayScript script(arena, *path);
  Result<std::vector<EverydayJob>> jobs = script.list();
  if (!jobs.ok()) return about("listing the everyday jobs", jobs.failure());
  if (std::ranges::all_of(*jobs, [](const EverydayJob& job) { return job.missing.has_value(); })) {
    return jobs;
  }
  if (Status ready = script.prepare(names); !ready.ok()) {
    return about("preparing the everyday jobs", ready.failure());
  }
  for (int turn = 1; turn <= turns; ++turn) {
    for (const Side side : sides_in_turn(turn)) {
      if (Status taken = script.take_turn(side, *jobs); !taken.ok()) return taken.failure();
    }
  }
  return jobs;
}

EverydaySummary summarise(const std::vector<EverydayJob>& jobs) {
  EverydaySummary summary;
  double sum_of_logs = 0;
  int count = 0;
  for (const EverydayJob& job : jobs) {
    if (job.missing) continue;
    sum_of_logs += std::log(job.speedup());
    ++count;
    std::optional<double>& worst = job.starts_programs ? summary.worst_start : summary.worst;
    worst = std::min(worst.value_or(INFINITY), job.speedup());
  }
  if (count != 0) summary.geometric_mean = std::exp(sum_of_logs / count);
  return summary;
}

}  // namespace arckfs_internal::tools
