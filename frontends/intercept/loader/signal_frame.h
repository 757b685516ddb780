// Enters and leaves the program's signal handlers, as the kernel would.
//
// The kernel puts every signal on the loader's signal stack. Its frame is copied from there to the
// stack that the program asked for, and the loader's handler then returns into the program's. These
// functions are for that handler; a stack that cannot be written ends the process with SIGSEGV.
#pragma once

#include <ucontext.h>

#include "frontends/intercept/loader/context.h"
#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

// The kernel's signal mask is the first word of libc's.
inline SignalMask& mask_of(ucontext_t& state) { return state.uc_sigmask.__val[0]; }

// `state` is of the program's own code. Leaves the signal mask to the caller.
void push_signal_frame(Context& context, const Action& action, const siginfo_t& info,
                       ucontext_t& state);
// For the program's rt_sigreturn().
void pop_signal_frame(Context& context, ucontext_t& state);

}  // namespace arckfs_internal::preload
