// The program's signal handlers, which the preload runs from one of its own.
#pragma once

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

// The kernel's struct sigaction.
struct Action {
  SignalHandler handler;
  void (*restorer)();
  SignalMask mask;
};

// SIGBUS, and SIGSYS in a process that has the net.
SignalMask never_blocked();

// As rt_sigaction(), for a valid signal. In a Section.
long change_action(int signal, const Action* wanted, Action* previous);
// From now on a SIGBUS in a mapping has its page shown, if the file has one. In a Section.
void catch_faults();
// From now on a probe may fault. In a Section.
void catch_probes();
// From now on a SIGSYS that the net raises has its call made. In a Section.
void catch_traps();

}  // namespace arckfs_internal::preload
