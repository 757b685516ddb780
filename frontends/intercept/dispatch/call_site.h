// Where in libc a call was made.
#pragma once

#include <cstring>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// The rewriter's slots. Null in a program that is linked without it.
[[gnu::visibility("hidden"), gnu::weak]] extern const uint8_t kSlots[] asm("arckfs_preload_slots");

// The address after the call's `syscall`. Null unless that is a rewritten site of libc's, since
// other ways into the hook keep something else in `slot`.
inline const uint8_t* after_site_of(const Call& call) {
  const uintptr_t offset = to_word(call.slot) - to_word(+kSlots);
  const uint8_t* after = nullptr;
  if (call.slot != nullptr && offset < size_t{SLOT_COUNT} * SLOT_BYTES) {
    std::memcpy(&after, static_cast<const char*>(call.slot) + SLOT_CALLER, sizeof(after));
  }
  return after;
}

}  // namespace arckfs_internal::preload
