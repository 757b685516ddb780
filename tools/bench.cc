// `arckfs bench`: runs each workload on ArckFS and on tmpfs in turns, and reports the medians.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/quantile.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/bench_arena.h"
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

struct Plan {
  bench::Scale scale;
  int turns;  // odd, so that the median is a turn that happened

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
    if (plan.room_needed() <= *room) return plan;
  }
  return Failure{ENOSPC, fmt::format("{} has {} free; bench needs {}", directory,
                                     format_size(*room), format_size(plan.room_needed()))};
}

// On a terminal, replaces the current line.
void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO)) std::fprintf(stderr, "\r\033[K%s", text.c_str());
}

Result<std::vector<Row>> measure(const Plan& plan, const std::string& directory) {
  Arena arena;
  if (Status ready = arena.prepare(directory, plan.pool_bytes()); !ready.ok()) {
    return ready.failure();
  }
  std::vector<Row> rows;
  for (const Workload& workload : kWorkloads) rows.push_back({&workload});
  for (int turn = 1; turn <= plan.turns; ++turn) {
    for (Row& row : rows) {
      // The sides swap places each turn, so that neither always runs in the other's wake.
      for (const bool on_arckfs : {turn % 2 == 0, turn % 2 != 0}) {
        show_progress(fmt::format("turn {} of {}: {}", turn, plan.turns, row.workload->title));
        Result<Turn> taken =
            arena.take_turn(on_arckfs ? Side::kArckfs : Side::kTmpfs, *row.workload, plan.scale);
        show_progress("");
        if (!taken.ok()) return taken.failure();
        (on_arckfs ? row.arckfs_ns : row.tmpfs_ns).push_back(taken->call_ns);
        if (on_arckfs) row.deferred_ns.push_back(taken->deferred_ns);
      }
    }
  }
  return rows;
}

double speedup(const Row& row) {
  return bench::median(row.tmpfs_ns) / bench::median(row.arckfs_ns);
}

void print_table(const Plan& plan, const std::vector<Row>& rows) {
  fmt::print("{:<22}{:>10}{:>11}{:>8}{:>14}\n", "", "tmpfs ns", "ArckFS ns", "speed",
             "deferred ns");
  for (const Row& row : rows) {
    fmt::print("{:<22}{:>10.0f}{:>11.0f}{:>7.2f}x{:>14.0f}\n", row.workload->title,
               bench::median(row.tmpfs_ns), bench::median(row.arckfs_ns), speedup(row),
               bench::median(row.deferred_ns));
  }
  fmt::print(R"(
Time per call, median of {} turns; {} file; {} names five directories deep.
Deferred: ArckFS's exit and settling after a turn, set-up included, per timed
call. The speed column leaves it out.
The persistent memory is emulated: ArckFS writes back and fences, but in DRAM.
tmpfs flushes nothing.
)",
             plan.turns, format_size(plan.scale.file_bytes), plan.scale.names);
}

void print_json(const Plan& plan, const std::vector<Row>& rows) {
  nlohmann::ordered_json report = {{"persistence", name_of(Persistence::kFlush)},
                                   {"emulated", true},
                                   {"turns", plan.turns},
                                   {"file_bytes", plan.scale.file_bytes},
                                   {"names", plan.scale.names}};
  for (const Row& row : rows) {
    report["rows"].push_back({{"name", row.workload->name},
                              {"tmpfs_ns", bench::median(row.tmpfs_ns)},
                              {"arckfs_ns", bench::median(row.arckfs_ns)},
                              {"speedup", speedup(row)},
                              {"deferred_ns", bench::median(row.deferred_ns)},
                              {"tmpfs_turns_ns", row.tmpfs_ns},
                              {"arckfs_turns_ns", row.arckfs_ns}});
  }
  fmt::print("{}\n", report.dump(2));
}

}  // namespace

int bench_command(bool quick, bool json) {
  const std::string directory = shared_memory_directory();
  Result<Plan> plan = plan_for(quick, directory);
  if (!plan.ok()) return fail(plan.failure(), kExitFailure);
  Result<std::vector<Row>> rows = measure(*plan, directory);
  if (!rows.ok()) return fail(rows.failure(), kExitFailure);
  (json ? print_json : print_table)(*plan, *rows);
  return 0;
}

}  // namespace arckfs_internal::tools
