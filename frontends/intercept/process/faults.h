// Signals that an instruction raises, of which some are the dispatcher's own business.
#pragma once

#include <ucontext.h>

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

// Such a signal cannot be deferred: returning would only run the instruction again.
bool is_fault(int signal, const siginfo_t& info);

// For a signal handler. True if the signal meant only that a page of a mapping had yet to be shown,
// that the control file has been truncated, or that a probe has failed. The thread can then go on.
[[nodiscard]] bool answer_own_fault(int signal, const siginfo_t& info, ucontext_t& context);

// Makes the signal pending again, for the calling thread.
void raise_again(int signal, const siginfo_t& info);

// What the kernel would have done with a signal that is caught although the program does not catch
// it. If that is to end the process, it ends once the handler returns.
void take_default(int signal, const SignalHandler& handler, const siginfo_t& info);

}  // namespace arckfs_internal::preload
