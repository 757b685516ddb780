// `arckfs bench`: runs each workload and job on ArckFS and on tmpfs in turns, and reports medians.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/quantile.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/bench_arena.h"
#include "tools/bench_everyday.h"
#include "tools/commands.h"

namespace arckfs_internal::tools {
namespace {

constexpr Workload kWorkloads[] = {
    {"read_4k", "4 KiB random read", "read"},
    {"write_4k", "4 KiB random write", "write"},
    {"write_256", "256 B random write", "write", 256},
    {"append_4k", "4 KiB append", "append"},
    {"create", "create and close", "create"},
    {"open", "open and close", "open"},
    {"stat", "stat", "stat"},
    {"rename", "rename", "rename"},
    {"unlink", "unlink", "unlink"},
};

// What the everyday jobs need for each name of their tree, in the pool and again on tmpfs.
constexpr uint64_t kRoomPerTreeName = 128 << 10;

struct Plan {
  bench::Scale scale;
  int turns;  // odd, so that the median is a turn that happened
  uint64_t tree_names = 0;
  int everyday_turns = 0;

  // The file, a shadow for each of its pages, and as much again to spare.
  uint64_t pool_bytes() const { return std::max(4 * scale.file_bytes, 32 * kMebibyte); }
  // The pool, tmpfs's file, and some for the verifier.
  uint64_t room_needed() const { return pool_bytes() + scale.file_bytes + 8 * kMebibyte; }
};

struct Row {
  const Workload* workload;
  std::vector<double> tmpfs_ns{};  // one of each for every turn
  std::vector<double> arckfs_ns{};
  std::vector<double> deferred_ns{};
};

// Shrinks the work to fit: a container's /dev/shm is often 64 MiB.
Result<Plan> plan_for(bool quick, const std::string& directory) {
  Result<uint64_t> room = free_room(directory);
  if (!room.ok()) return room.failure();
  Plan plan{};
  for (uint64_t bytes = (quick ? 64 : 256) * kMebibyte; bytes >= 4 * kMebibyte; bytes /= 2) {
    const uint64_t pages = bytes / 4096;
    plan = {
        {.file_bytes = bytes, .names = std::min<uint64_t>(pages / 2, 10'000), .calls = 4 * pages},
        quick ? 3 : 5};
    if (plan.room_needed() > *room) continue;
    // The everyday jobs use the room of tmpfs's file, and whatever is spare.
    const uint64_t on_tmpfs = bytes + *room - plan.room_needed();
    plan.tree_names = std::min<uint64_t>(std::min(on_tmpfs, plan.pool_bytes()) / kRoomPerTreeName,
                                         quick ? 1000 : 8000);
    plan.everyday_turns = quick ? 1 : 3;
    return plan;
  }
  return Failure{ENOSPC, fmt::format("{} has {} free; bench needs {}", directory,
                                     format_size(*room), format_size(plan.room_needed()))};
}

Result<std::vector<Row>> measure_calls(Arena& arena, const Plan& plan) {
  std::vector<Row> rows;
  for (const Workload& workload : kWorkloads) rows.push_back({&workload});
  for (int turn = 1; turn <= plan.turns; ++turn) {
    for (Row& row : rows) {
      for (const Side side : sides_in_turn(turn)) {
        const bool on_arckfs = side == Side::kArckfs;
        show_progress(fmt::format("turn {} of {}: {}", turn, plan.turns, row.workload->title));
        Result<Turn> taken = arena.take_turn(side, *row.workload, plan.scale);
        show_progress("");
        if (!taken.ok()) return taken.failure();
        (on_arckfs ? row.arckfs_ns : row.tmpfs_ns).push_back(taken->call_ns);
        if (on_arckfs) row.deferred_ns.push_back(taken->deferred_ns);
      }
    }
  }
  return rows;
}

struct Measurements {
  std::vector<Row> rows;
  std::vector<EverydayJob> jobs;
};

Result<Measurements> measure(const Plan& plan, const std::string& directory) {
  Arena arena;
  if (Status ready = arena.prepare(directory, plan.pool_bytes()); !ready.ok()) {
    return ready.failure();
  }
  Result<std::vector<Row>> rows = measure_calls(arena, plan);
  if (!rows.ok()) return rows.failure();
  Result<std::vector<EverydayJob>> jobs =
      measure_everyday(arena, plan.tree_names, plan.everyday_turns);
  if (!jobs.ok()) return jobs.failure();
  return Measurements{*rows, *jobs};
}

double speedup(const Row& row) {
  return bench::median(row.tmpfs_ns) / bench::median(row.arckfs_ns);
}

void print_everyday_table(const Plan& plan, const std::vector<EverydayJob>& jobs) {
  fmt::print("{:<22}{:>10}{:>11}{:>8}\n", "", "tmpfs ms", "ArckFS ms", "speed");
  for (const EverydayJob& job : jobs) {
    if (job.missing) {
      fmt::print("{:<22}  skipped: it needs {}\n", job.title, *job.missing);
    } else {
      fmt::print("{:<22}{:>10.1f}{:>11.1f}{:>7.2f}x\n", job.title, bench::median(job.tmpfs_ms),
                 bench::median(job.arckfs_ms), job.speedup());
    }
  }
  const auto print_speed = [](const char* title, std::optional<double> speed) {
    if (speed) fmt::print("{:<43}{:>7.2f}x\n", title, *speed);
  };
  const EverydaySummary summary = summarise(jobs);
  print_speed("Geometric mean", summary.geometric_mean);
  print_speed("Worst job on files", summary.worst);
  print_speed("Worst job that mostly starts programs", summary.worst_start);
  fmt::print(R"(
Time per job, {}, on a tree of {} names. Each job is a new
'arckfs run', and is timed until the verifier has settled its work.
)",
             plan.everyday_turns == 1 ? "from one turn"
                                      : fmt::format("median of {} turns", plan.everyday_turns),
             plan.tree_names);
}

void print_table(const Plan& plan, const Measurements& found) {
  fmt::print("{:<22}{:>10}{:>11}{:>8}{:>14}\n", "", "tmpfs ns", "ArckFS ns", "speed",
             "deferred ns");
  for (const Row& row : found.rows) {
    fmt::print("{:<22}{:>10.0f}{:>11.0f}{:>7.2f}x{:>14.0f}\n", row.workload->title,
               bench::median(row.tmpfs_ns), bench::median(row.arckfs_ns), speedup(row),
               bench::median(row.deferred_ns));
  }
  fmt::print(R"(
Time per call, median of {} turns; {} file; {} names five directories deep.
Deferred: ArckFS's exit and settling after a turn, set-up included, per timed
call. The speed column leaves it out.

)",
             plan.turns, format_size(plan.scale.file_bytes), plan.scale.names);
  print_everyday_table(plan, found.jobs);
  fmt::print(R"(
The persistent memory is emulated: ArckFS writes back and fences, but in DRAM.
tmpfs flushes nothing.
)");
}

nlohmann::ordered_json everyday_json(const Plan& plan, const std::vector<EverydayJob>& jobs) {
  using nlohmann::ordered_json;
  const auto or_null = [](std::optional<double> speed) {
    return speed ? ordered_json(*speed) : ordered_json(nullptr);
  };
  const EverydaySummary summary = summarise(jobs);
  ordered_json report = {{"turns", plan.everyday_turns},
                         {"names", plan.tree_names},
                         {"geometric_mean", or_null(summary.geometric_mean)},
                         {"worst", or_null(summary.worst)},
                         {"worst_start", or_null(summary.worst_start)},
                         {"jobs", ordered_json::array()},
                         {"skipped", ordered_json::array()}};
  for (const EverydayJob& job : jobs) {
    if (job.missing) {
      report["skipped"].push_back({{"name", job.name}, {"needs", *job.missing}});
      continue;
    }
    report["jobs"].push_back({{"name", job.name},
                              {"starts_programs", job.starts_programs},
                              {"tmpfs_ms", bench::median(job.tmpfs_ms)},
                              {"arckfs_ms", bench::median(job.arckfs_ms)},
                              {"speedup", job.speedup()},
                              {"tmpfs_turns_ms", job.tmpfs_ms},
                              {"arckfs_turns_ms", job.arckfs_ms}});
  }
  return report;
}

void print_json(const Plan& plan, const Measurements& found) {
  nlohmann::ordered_json report = {{"persistence", name_of(Persistence::kFlush)},
                                   {"emulated", true},
                                   {"turns", plan.turns},
                                   {"file_bytes", plan.scale.file_bytes},
                                   {"names", plan.scale.names}};
  for (const Row& row : found.rows) {
    report["rows"].push_back({{"name", row.workload->name},
                              {"tmpfs_ns", bench::median(row.tmpfs_ns)},
                              {"arckfs_ns", bench::median(row.arckfs_ns)},
                              {"speedup", speedup(row)},
                              {"deferred_ns", bench::median(row.deferred_ns)},
                              {"tmpfs_turns_ns", row.tmpfs_ns},
                              {"arckfs_turns_ns", row.arckfs_ns}});
  }
  report["everyday"] = everyday_json(plan, found.jobs);
  fmt::print("{}\n", report.dump(2));
}

}  // namespace

int bench_command(bool quick, bool json) {
  const std::string directory = shared_memory_directory();
  Result<Plan> plan = plan_for(quick, directory);
  if (!plan.ok()) return fail(plan.failure(), kExitFailure);
  Result<Measurements> found = measure(*plan, directory);
  if (!found.ok()) return fail(found.failure(), kExitFailure);
  (json ? print_json : print_table)(*plan, *found);
  return 0;
}

}  // namespace arckfs_internal::tools
