// What the rewriter offers, and the two functions that its user must define.
#pragma once

#include <bitset>
#include <string>
#include <string_view>

#include "frontends/intercept/base/slot.h"
#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {

constexpr size_t kCallNumbers = 512;
using CallSet = std::bitset<kCallNumbers>;

// A site's registers. They are loaded back when the hook returns.
struct Frame {
  long number;
  Arguments arguments;
  void* slot;
};

constexpr long kPass = HOOK_PASS;
constexpr long kPassFork = HOOK_PASS_FORK;

// Returns the call's result, kPass or kPassFork. It may also see calls that were not asked for.
extern "C" long arckfs_preload_hook(Frame* frame);
// Follows kPassFork. `number` holds the result, which this returns; it must restore `slot`.
extern "C" long arckfs_preload_forked(Frame* frame);

// Calls `function(frame)` on another stack, whose top is aligned to 16 bytes.
extern "C" long arckfs_preload_on_stack(Frame* frame, long (*function)(Frame*), void* top);

// Sends every one of `calls` that libc makes to the hook; or says why not, changes nothing and
// returns false, as it does if there are threads. Leaves a `note` that spares another process the
// disassembly; one that is damaged, or was made for another libc or other calls, is ignored.
[[nodiscard]] bool rewrite_libc(const CallSet& calls, std::string& note);

}  // namespace arckfs_internal::preload
