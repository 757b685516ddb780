// Puts the default action of SIGTSTP, SIGTTIN and SIGTTOU off until no thread is changing the pool,
// so that a suspended program holds up nobody.
//
// From when the pool is attached, the kernel has the front end's handler for each of them whose
// action is the default. The program still sees SIG_DFL. calls/sleeps.cc keeps that handler from
// ending the program's sleeps.
#pragma once

#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {

inline constexpr std::array kStopSignals{SIGTSTP, SIGTTIN, SIGTTOU};

constexpr bool is_stop_signal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// Whether the front end must catch the signal, though the program has that in place of a handler.
inline bool defers_stop(int signal, const SignalHandler& programs) {
  return is_stop_signal(signal) && programs.function == nullptr && this_process().defers_stops;
}

// In a Section.
void defer_stops();

// These two are for a handler that runs with SIGCONT blocked. Whether that has followed the signal
// that is being handled, and so has cancelled it.
bool is_stop_cancelled();
// Stops the process, and returns once it has been continued. Outside a Section, with the signal
// blocked.
void stop_process(const siginfo_t& info);

}  // namespace arckfs_internal::preload
