// The test stands in for the verifier's threads. Whoever makes a request carries out the jobs that
// are ready, and the turn can pass wherever the product would let go of the core's lock.
#include "tests/crash/verdicts.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "tests/crash/turns.h"
#include "tests/rig/insides.h"
#include "tests/support/seed.h"

namespace arckfs_test::op {
namespace {

using arckfs_internal::verifier::Engine;
using arckfs_internal::verifier::Ledger;

void require(bool came_about, const std::string& otherwise) {
  if (!came_about) throw Violation("the workload missed its aim: " + otherwise);
}

// Calls reach(job, point) at each point of each job.
class PacedCrew final : public Rig::Crew {
 public:
  using Reach = std::function<void(const arckfs_job&, Pause::Point)>;

  PacedCrew(Rig& rig, Reach reach) : rig_(rig), reach_(std::move(reach)) { rig.crew = this; }
  PacedCrew(const PacedCrew&) = delete;
  ~PacedCrew() override { rig_.crew = nullptr; }

  void work() override {
    arckfs_core* const core = rig_.engine().core();
    do {
      arckfs_core_run(core);
      while (arckfs_job* const job = arckfs_core_take_job(core)) {
        ++jobs_taken;
        PacedLedger ledger(*this, rig_.engine(), *job);
        arckfs_core_finish_job(
            job, rig_.engine().verifier().carry_out(ledger, job->upcall, job->who, job->numbers));
      }
    } while (arckfs_core_next_due(core) == 0);
  }

  bool await() override {
    constexpr int kMostWaits = 10'000;
    if (Turns::current == nullptr || ++waits_ > kMostWaits) return false;
    Turns::current->pass();
    return true;
  }

  uint64_t jobs_taken = 0;
  uint64_t commits = 0;

 private:
  class PacedLedger final : public Ledger {
   public:
    PacedLedger(PacedCrew& crew, Engine& engine, arckfs_job& job)
        : Ledger(engine.pool(), engine.tables(), engine.verifier().backlog_lock()),
          crew_(crew),
          job_(job) {}

   private:
    int promise(arckfs_reservation& reservation) override {
      const int error = arckfs_core_reserve(&job_, &reservation);
      if (error == 0) crew_.reach_(job_, Pause::kPromised);
      return error;
    }

    void commit_step(std::span<arckfs_journal_record> records) override {
      crew_.reach_(job_, Pause::kChecked);
      ARCKFS_CHECK(arckfs_core_commit(&job_, records.data(), records.size()) == 0);
      ++crew_.commits;
      crew_.reach_(job_, Pause::kCommitted);
    }

    void commit_backlog(uint64_t count) override {
      crew_.reach_(job_, Pause::kChecked);
      ARCKFS_CHECK(arckfs_core_start_backlog(&job_, count) == 0);
      ++crew_.commits;
      crew_.reach_(job_, Pause::kBeforeSteps);
      int result = 0;
      while ((result = arckfs_core_step_backlog(&job_)) > 0) {
        crew_.reach_(job_, Pause::kBetweenSteps);
      }
      ARCKFS_CHECK(result == 0);
      crew_.reach_(job_, Pause::kCommitted);
    }

    PacedCrew& crew_;
    arckfs_job& job_;
  };

  Rig& rig_;
  const Reach reach_;
  int waits_ = 0;
};

// Whichever thread has the turn finds its own client as the caller.
void run_both(World& world, const Operation& first, const Operation& second,
              const std::string& path) {
  const auto run_first = [&] { first.run(world); };
  const auto run_second = [&] {
    second.run(world);
    if (!path.empty()) world.sighting = {world.memory.events_traced(), path};
  };
  Turns::run(run_first, run_second, [&] { std::swap(world.caller, world.other); });
}

std::string describe(const Side& side) {
  constexpr std::array kPoints{"",
                               " with pages promised",
                               " once checked",
                               " before its backlog",
                               " between its steps",
                               " once committed"};
  return absl::StrCat(side.operation.text, side.pause.point != Pause::kNowhere ? ", paused" : "",
                      kPoints.at(side.pause.point));
}

// Runs the operation, and calls visit(files) after each step that is confined to new files.
void watch_confined(World& world, const Operation& operation,
                    const std::function<void(uint64_t)>& visit) {
  const arckfs_control& control = world.caller->fs()->client()->control;
  world.memory.interrupt(world.caller->recorder, [&] {
    for (const arckfs_worker& worker : std::span(control.workers, control.workers_used)) {
      if (worker.announced != 0 && worker.confined_to != 0) visit(worker.confined_to);
    }
  });
  const absl::Cleanup stop = [&] { world.memory.interrupt(nullptr, {}); };
  operation.run(world);
}

}  // namespace

Operation at_once(const Side& first, const Side& second, Overlap overlap, const std::string& path) {
  return {describe(first) + ", while the other client does: " + describe(second),
          [=](World& world) {
            std::array pauses{first.pause, second.pause};
            std::optional<Overlap> seen;
            PacedCrew crew(*world.rig, [&](const arckfs_job& job, Pause::Point point) {
              const bool is_first = Turns::current->is_first();
              Pause& pause = pauses.at(is_first ? 0 : 1);
              if (pause.job != job.upcall.kind || pause.point != point) return;
              pause = {};
              const uint64_t taken = crew.jobs_taken;
              const uint64_t commits = crew.commits;
              Turns::current->pass();
              if (!is_first) return;
              seen = crew.commits != commits    ? Overlap::kCommits
                     : crew.jobs_taken != taken ? Overlap::kStarts
                                                : Overlap::kWaits;
            });
            run_both(world, first.operation, second.operation, path);
            for (const Pause& pause : pauses) {
              require(pause.point == Pause::kNowhere, "a job never reached its pause");
            }
            constexpr std::array kDeeds{"committed", "only started", "waited"};
            require(seen == overlap,
                    absl::StrCat("the second side ", kDeeds.at(static_cast<size_t>(*seen))));
          }};
}

Operation shuffled(const Operation& first, const Operation& second, uint64_t seed,
                   const std::string& path) {
  return {absl::StrCat(first.text, ", shuffled by ", seed, " with: ", second.text),
          [=](World& world) {
            Random random(seed);
            const PacedCrew crew(*world.rig, [&](const arckfs_job&, Pause::Point) {
              if (!random.one_in(3)) Turns::current->pass();
            });
            run_both(world, first, second, path);
          }};
}

Operation discarding(const Operation& operation) {
  return {operation.text + ", discarding pages", [=](World& world) {
            bool seen = false;  // some are left between two steps, and fewer than there were
            uint32_t most = 0;
            world.memory.interrupt(world.verifier, [&] {
              const uint32_t discarded = world.rig->tables().discarded;
              most = std::max(most, discarded);
              seen |= world.rig->state().journal == 0 && discarded != 0 && discarded < most;
            });
            const absl::Cleanup stop = [&] { world.memory.interrupt(nullptr, {}); };
            operation.run(world);
            require(seen, "no discarded pages were zeroed in several steps");
          }};
}

Operation stuck(const Operation& operation, size_t step, const std::string& sibling) {
  return {absl::StrCat(operation.text, ", stuck at step ", step), [=](World& world) {
            const uint64_t evictions = world.caller->fs()->client()->control.evicted;
            size_t steps = 0;
            int result = 0;
            bool adopted = false;
            watch_confined(world, operation, [&](uint64_t files) {
              if (steps++ != step) return;
              struct stat info {};
              result = arckfs_stat(world.other->root(), sibling.c_str(), &info, 0);
              adopted = arckfs_inode(&world.rig->tables(), static_cast<uint32_t>(files)) != nullptr;
            });
            must(result, "stat", sibling);
            require(adopted && world.caller->fs()->client()->control.evicted == evictions,
                    "the set was not settled around the call");
          }};
}

size_t confined_steps(Memory& memory, Workload workload) {
  size_t steps = 0;
  Operation& last = workload.explored.back();
  last.run = [&steps, plain = last](World& world) {
    watch_confined(world, plain, [&](uint64_t) { ++steps; });
  };
  record(memory, workload);
  return steps;
}

}  // namespace arckfs_test::op
