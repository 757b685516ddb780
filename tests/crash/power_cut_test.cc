// The promise that every call is atomic and durable, under every workload.
//
// ARCKFS_WORKLOAD=N, with the seed of a failure, explores only the workload that failed.
#include <gtest/gtest.h>

#include <iomanip>

#include "tests/crash/explorer.h"
#include "tests/crash/operations.h"
#include "tests/crash/workloads.h"

namespace arckfs_test {
namespace {

class Campaign {
 public:
  // The seed and the workload's number decide all that is done with it.
  void explore(const Workload& workload, const Effort& effort) {
    const uint64_t number = workloads_++;
    if (failures_ == kMostFailures || (only_ != nullptr && std::stoull(only_) != number)) return;
    try {
      Explorer(memory_, workload, tally).explore(seed + number, effort);
    } catch (const Violation& violation) {
      ++failures_;
      ADD_FAILURE() << "ARCKFS_SEED=" << seed << " ARCKFS_WORKLOAD=" << number << ": "
                    << workload.name << '\n'
                    << violation.what();
    }
  }

  // Reports how many images there were, which must be at least so many.
  void finish(uint64_t in_all, uint64_t of_each_label) const {
    for (const auto& [label, images] : tally.by_label()) {
      std::cout << std::setw(9) << images << "  " << label << '\n';
    }
    std::cout << std::setw(9) << tally.total() << "  distinct images, from " << workloads_
              << " workloads\n";
    if (only_ != nullptr || failures_ != 0) return;
    EXPECT_GE(tally.total(), in_all);
    for (const auto& [label, images] : tally.by_label()) EXPECT_GE(images, of_each_label) << label;
  }

  const uint64_t seed = test_seed();
  Tally tally;

 private:
  static constexpr int kMostFailures = 5;

  const char* const only_ = std::getenv("ARCKFS_WORKLOAD");  // NOLINT(concurrency-mt-unsafe)
  Memory memory_;
  uint64_t workloads_ = 0;
  int failures_ = 0;
};

// All of 0 to `count` in a long run, and otherwise `share` of them.
std::vector<size_t> choose(Random& random, size_t share, size_t count) {
  std::vector<size_t> numbers(scaled(share, count));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = long_run() ? i : random.below(count);
  return numbers;
}

TEST(PowerCut, LeavesEveryCallWholeOrUndone) {
  const Effort thorough = long_run() ? Effort{128, 8, 50, 1} : Effort{16, 4, 200, 16};
  const Effort broad{16, 4, 400, 40};
  Campaign campaign;
  Random random(campaign.seed);
  for (const Workload& workload : single_moves()) campaign.explore(workload, thorough);
  for (const Workload& workload : special_cases()) campaign.explore(workload, thorough);
  for (const Workload& workload : kill_cases())
    campaign.explore(workload, {thorough.images, 8, 0, 1});
  for (const size_t number : choose(random, 100, pair_count())) {
    campaign.explore(pair_of_moves(number), broad);
  }
  for (const size_t number : choose(random, 40, kSmallWrites)) {
    campaign.explore(small_write(number), {8, 0, 0, 0});
  }
  for (uint64_t i = 0; i < scaled(12, 300); ++i) campaign.explore(random_sequence(random), broad);

  campaign.finish(scaled(20'000, 1'000'000), scaled(20, 500));
}

TEST(PowerCut, LeavesVerdictsThatOverlapWholeOrUndone) {
  const Effort effort = long_run() ? Effort{128, 8, 50, 1} : Effort{16, 4, 100, 8};
  Campaign campaign;
  Random random(campaign.seed);
  for (const Workload& workload : parallel_cases()) campaign.explore(workload, effort);
  for (uint64_t i = 0; i < scaled(20, 300); ++i) campaign.explore(shuffled_jobs(random), effort);
  campaign.finish(500, 20);
}

TEST(PowerCut, LeavesLongVerdictsWholeOrUndone) {
  const Effort effort = long_run() ? Effort{32, 4, 200, 20} : Effort{8, 2, 400, 40};
  Campaign campaign;
  for (const Workload& workload : long_verdicts()) campaign.explore(workload, effort);
  campaign.finish(500, 20);
}

TEST(PowerCut, LeavesACallThatWasSettledAroundWholeOrUndone) {
  const Effort effort = long_run() ? Effort{64, 8, 50, 1} : Effort{16, 4, 100, 8};
  const std::vector<std::vector<Workload>> calls = stuck_calls();
  Campaign campaign;
  Random random(campaign.seed);
  for (const std::vector<Workload>& steps : calls) {
    for (const size_t step : choose(random, std::min<size_t>(3, steps.size()), steps.size())) {
      campaign.explore(steps[step], effort);
    }
  }
  campaign.finish(500, 20);
}

// What the explorer says of a workload that ends with `last`, or nothing if it passes.
std::string complaint(const Operation& last) {
  Memory memory;
  Tally tally;
  const Workload workload{"", {op::create("f"), op::append("f", 100)}, {last}};
  try {
    Explorer(memory, workload, tally).explore(1, {16, 0, 0, 0});
  } catch (const Violation& violation) {
    return violation.what();
  }
  return "";
}

TEST(Explorer, CatchesAStoreThatBypassesTheRecorder) {
  const Operation stray{"stray store",
                        [](World& world) { world.memory.bytes().back() = std::byte{1}; }};
  EXPECT_NE(complaint(stray).find("bypassed the recorder"), std::string::npos);
}

TEST(Explorer, CatchesAChangeMadeInTwoSteps) {
  const Operation halves{"two appends", [](World& world) {
                           op::append("f", 1).run(world);
                           op::append("f", 1).run(world);
                         }};
  EXPECT_NE(complaint(halves).find("no allowed state"), std::string::npos);
}

TEST(Explorer, GivesTheSameImagesForTheSameSeed) {
  const auto images = [](uint64_t seed) {
    Memory memory;
    Tally tally;
    Random random(seed);
    for (const Workload& workload : {random_sequence(random), shuffled_jobs(random)}) {
      Explorer(memory, workload, tally).explore(seed, {8, 4, 100, 20});
    }
    return tally.by_label();
  };
  const uint64_t seed = test_seed();
  EXPECT_EQ(images(seed), images(seed));
}

}  // namespace
}  // namespace arckfs_test
