// The hand-written attacks.
#pragma once

#include <vector>

#include "tests/attacks/scene.h"

namespace arckfs_test {

struct Attack {
  const char* name;
  Rule rule;  // that must catch it; kNone for one that must simply have no effect
  void (*run)(Scene&);
  bool needs_death = false;
};

const std::vector<Attack>& hand_written_attacks();

}  // namespace arckfs_test
