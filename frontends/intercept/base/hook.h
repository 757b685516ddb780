// The one door to the dispatcher. Whatever catches a program's system calls, as rewrite/ does,
// hands them to these two functions, which the program that links it defines.
#pragma once

#include <bitset>

#include "frontends/intercept/base/slot.h"
#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {

constexpr size_t kCallNumbers = 512;
using CallSet = std::bitset<kCallNumbers>;

// A site's registers. They are loaded back when the hook returns.
struct Frame {
  long number;
  Arguments arguments;
  void* slot;  // Null unless the site is in the libc that the preload has rewritten.
};

constexpr long kPass = HOOK_PASS;
constexpr long kPassFork = HOOK_PASS_FORK;

// Returns the call's result, kPass or kPassFork. It may also see calls that were not asked for.
extern "C" long arckfs_preload_hook(Frame* frame);
// Follows kPassFork. `number` holds the result, which this returns; it must restore `slot`.
extern "C" long arckfs_preload_forked(Frame* frame);

// Calls `function(frame)` on another stack, whose top is aligned to 16 bytes.
extern "C" long arckfs_preload_on_stack(Frame* frame, long (*function)(Frame*), void* top);

}  // namespace arckfs_internal::preload
