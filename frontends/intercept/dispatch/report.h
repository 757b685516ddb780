// Counts for `arckfs run --report`. Without it, each call costs one test of a pointer.
#pragma once

#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {

// At start-up. A process that outlives its `arckfs run` finds no file, and counts nothing.
void join_report(const std::string& path);

// After each call, if there is a tally. Not inside a Section.
void report_call(const Call& call, long result);
// Before a call goes to the mount, since it may not return.
void report_fall_back(Call& call);

}  // namespace arckfs_internal::preload
