// The program's signal handlers, which the preload runs from one of its own.
#pragma once

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

constexpr SignalMask kBusError = SignalMask{1} << (SIGBUS - 1);

// The kernel's struct sigaction.
struct Action {
  SignalHandler handler;
  void (*restorer)();
  SignalMask mask;
};

// As rt_sigaction(), for a valid signal. In a Section.
long change_action(int signal, const Action* wanted, Action* previous);
// From now on a SIGBUS in a mapping has its page shown, if the file has one. In a Section.
void catch_faults();

}  // namespace arckfs_internal::preload
