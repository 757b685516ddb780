// Decides what a crash image turns into, and whether that is a sound pool.
#pragma once

#include <unordered_map>

#include "tests/crash/world.h"

namespace arckfs_test {

class Inspector {
 public:
  explicit Inspector(Memory& memory) : memory_(memory) {}

  // Recovers the image in the memory, runs fsck, reads the tree, changes it and runs fsck again.
  // Throws a Violation if any of that fails. Leaves the memory as it was, and the steps of the
  // recovery in `recovery` if that is not null.
  //
  // Most images recover to the same bytes as an earlier one. Those share its result.
  const Tree& inspect(Trace* recovery = nullptr);

 private:
  Tree examine(Rig& rig);

  Memory& memory_;
  std::unordered_map<uint64_t, const Tree*> by_image_;
  std::unordered_map<uint64_t, Tree> by_recovered_image_;
};

}  // namespace arckfs_test
