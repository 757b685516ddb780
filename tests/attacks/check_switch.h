// Lets the mutants turn off one of the verifier's checks. The attack suite compiles
// verifier/checks/ with this included first, and links those objects instead of the product's.
#pragma once

#include "corestate/medium/medium.h"

namespace arckfs_internal {

// Asked about each check that fails, by its line in the source.
inline bool (*check_is_disabled)(Site) = nullptr;

}  // namespace arckfs_internal

#undef ARCKFS_REQUIRE
#define ARCKFS_REQUIRE(condition, rule)                                                     \
  do {                                                                                      \
    if (!(condition) && !(check_is_disabled != nullptr && check_is_disabled(Site::here()))) \
      return Rule::rule;                                                                    \
  } while (false)
