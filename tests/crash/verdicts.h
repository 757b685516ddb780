// Operations that steer the verifier: two jobs at once, long verdicts, and a settling around a
// stuck call. Each throws if it does not come about as it says, so that none can lapse into a plain
// call.
#pragma once

#include "tests/crash/world.h"

namespace arckfs_test::op {

// Where the first job of some kind lets the other thread have a turn.
struct Pause {
  enum Point : uint8_t { kNowhere, kPromised, kChecked, kBeforeSteps, kBetweenSteps, kCommitted };

  arckfs_upcall_kind job{};
  Point point = kNowhere;
};

struct Side {
  Operation operation;
  Pause pause{};
};

// What the second side's jobs do while the first is paused.
enum class Overlap {
  kCommits,  // one is committed
  kStarts,   // one is taken, and none is committed
  kWaits,    // none is taken
};

// The caller runs `first` up to its pause. The other client then runs `second` on a second thread,
// until that pauses, waits or ends; and then the first goes on. At most one may change the tree.
// Once the second has returned, no cut may undo what it did to `path`.
Operation at_once(const Side& first, const Side& second, Overlap overlap,
                  const std::string& path = "");
// The same, but the seed says at each point of each job whether the turn passes.
Operation shuffled(const Operation& first, const Operation& second, uint64_t seed,
                   const std::string& path = "");

// Pages are discarded, and zeroed in several steps.
Operation discarding(const Operation& operation);

// The caller stops after that many of the steps that it has confined to new files. The other client
// looks at `sibling`, which has the set settled around those files. The caller then goes on.
Operation stuck(const Operation& operation, size_t step, const std::string& sibling);
// How many such steps the last operation of a workload takes.
size_t confined_steps(Memory& memory, Workload workload);

}  // namespace arckfs_test::op
