// The program's signal handlers, which the kernel is never given. The preload and the loader each
// run them in their own way, and so each defines these functions.
#pragma once

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

inline constexpr unsigned long kHasRestorer = 0x04000000;  // SA_RESTORER, which glibc hides

constexpr SignalMask bit_of(int signal) { return SignalMask{1} << (signal - 1); }

// SIGBUS and SIGSEGV, and SIGSYS in a process that has the net.
SignalMask never_blocked();

// What the signals that this thread is holding back ask of its call.
libfs::Signals held_back_signals();

// The same for those signals, given the program's actions.
inline libfs::Signals demands_of(SignalMask signals, const SignalActions& actions) {
  for (int signal = 1; signals != 0 && signal < NSIG; ++signal) {
    const SignalHandler& handler = actions[signal].handler;
    if ((signals & bit_of(signal)) != 0 && handler.is_function() &&
        (handler.flags & SA_RESTART) == 0) {
      return libfs::Signals::kFail;
    }
  }
  return signals != 0 ? libfs::Signals::kRestart : libfs::Signals::kNone;
}

// As rt_sigaction(), for a valid signal. In a Section.
long change_action(int signal, const Action* wanted, Action* previous);
// From now on a SIGBUS in a mapping has its page shown, if the file has one. In a Section.
void catch_faults();

}  // namespace arckfs_internal::preload
