// The preload's net, which lets libc's calls through and catches the rest: ld.so's, inline ones and
// a JIT's. They are served on the program's own stack.
#pragma once

#include <ucontext.h>

#include "frontends/intercept/process/net.h"

namespace arckfs_internal::preload {

// At start-up, in a Section. If it returns true, SIGSYS must from then on be caught, and never be
// blocked. False if Linux has no such thing, if the settings say no, or under Valgrind.
[[nodiscard]] bool start_net();

// For the handler of SIGSYS. If the net raised the signal, it has the thread go on with the call
// once the handler returns.
[[nodiscard]] bool answer_trap(const siginfo_t& info, ucontext_t& context);

}  // namespace arckfs_internal::preload
