// Evicts the caller at each step of an operation, each time in a forked copy of the world.
//
// A rival must find the tree as it was before the operation or as it is afterwards. The caller then
// goes on, cut off from the pool. Its call must give the result, and leave the tree, the times and
// the pages in use, that it does when it is left alone; and it must not make its change twice.
#pragma once

#include "tests/crash/world.h"
#include "tests/support/seed.h"

namespace arckfs_test {

class Evictor {
 public:
  // Of the steps that a loop repeats, it tries the first few, and one in `odds` of the rest.
  Evictor(uint64_t seed, uint64_t odds) : random_(seed), odds_(odds) {}

  // The same operation, which throws a Violation if any eviction goes wrong. The rival calls
  // `meanwhile`, which must leave the tree as it is, before the caller goes on.
  Operation at_each_step(const Operation& operation,
                         const std::function<void(World&, const Process& rival)>& meanwhile = {});

  // How many evictions came before a change had happened, and how many after.
  uint64_t before = 0;
  uint64_t after = 0;

 private:
  class Trial;

  Random random_;
  const uint64_t odds_;
};

}  // namespace arckfs_test
