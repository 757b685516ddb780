// Where in libc a call was made.
#pragma once

#include <cstring>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// The address after the call's `syscall`. Null unless that is in the libc that the preload has
// rewritten.
inline const uint8_t* after_site_of(const Call& call) {
  const uint8_t* after = nullptr;
  if (call.slot != nullptr) {
    std::memcpy(&after, static_cast<const char*>(call.slot) + SLOT_CALLER, sizeof(after));
  }
  return after;
}

}  // namespace arckfs_internal::preload
