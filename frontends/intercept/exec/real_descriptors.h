// For a program that the preload will not reach: puts descriptors of the mount in the place of
// stand-ins. Each starts with its file's offset and flags. From then on only its writes share the
// offset. Inside a Section.
#pragma once

#include <vector>

#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {

struct Replaced {
  int descriptor;
  int stand_in;  // A copy, which closes on exec.
  Identity real;
};

// Replaces those that survive an exec. One whose file the mount will not open keeps its stand-in.
std::vector<Replaced> make_descriptors_real();

// After an exec that failed.
void restore_stand_ins(const std::vector<Replaced>& replaced);

}  // namespace arckfs_internal::preload
