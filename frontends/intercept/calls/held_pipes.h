// Whether this process may have the pipe of a twin open. If it cannot, a host descriptor's status
// needs no look, and the call can go straight back to the kernel.
//
// A pipe that the process did not open may have been inherited or received. Searching its
// descriptors costs as much as several hundred looks, so it does that only after as many.
#pragma once

#include "frontends/intercept/calls/twins.h"

namespace arckfs_internal::preload {

inline constexpr int kLooksBeforeSearch = 1000;
// Zero once a search has found no pipe.
inline constinit std::atomic<int> looks_until_search = kLooksBeforeSearch;

void count_look_for_pipe();

// Not inside a Section.
inline bool may_hold_pipes() {
  if (uses_twins.load(std::memory_order_relaxed)) return true;
  if (looks_until_search.load(std::memory_order_relaxed) == 0) return false;
  count_look_for_pipe();
  return true;
}

// For a call that brings a descriptor from another process.
inline void note_foreign_descriptor() { looks_until_search = kLooksBeforeSearch; }

}  // namespace arckfs_internal::preload
