// The net, which catches the system calls that libc does not make: ld.so's, inline ones and a
// JIT's.
//
// It is Linux's syscall user dispatch. Outside a Section, a `syscall` instruction anywhere but in
// libc's code raises SIGSYS, and the call is then taken to the hook as if its site had been
// rewritten. Linux keeps the setting for each thread, and no new thread or process inherits it.
#pragma once

#include <ucontext.h>

#include "frontends/intercept/base/section.h"

namespace arckfs_internal::preload {

// At start-up, in a Section. If it returns true, SIGSYS must from then on be caught, and never be
// blocked. False if Linux has no such thing, if the settings say no, or under Valgrind.
[[nodiscard]] bool start_net();

// Sets the net for the calling thread, unless that has been done. A new thread gets here through
// libc's first change of its signal mask.
void set_net_in_thread();
// The same in a new process, if the thread that made it had the net. A process that has lost its
// signal handlers gets none.
void set_net_in_child(bool keeps_handlers);
// Takes the net from the calling thread for good. False if a seccomp filter forbids that.
bool lift_net();

// For the handler of SIGSYS. If the net raised the signal, it has the thread go on with the call
// once the handler returns.
[[nodiscard]] bool answer_trap(const siginfo_t& info, ucontext_t& context);

}  // namespace arckfs_internal::preload
