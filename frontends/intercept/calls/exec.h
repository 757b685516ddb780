// What an exec needs until it is made. A vfork child leaves it for its parent to free.
#pragma once

#include "frontends/intercept/exec/environment.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/exec/real_descriptors.h"

namespace arckfs_internal::preload {

struct Departure {
  Inheritance inheritance;
  Environment environment;
  std::vector<Replaced> replaced;
};

}  // namespace arckfs_internal::preload
