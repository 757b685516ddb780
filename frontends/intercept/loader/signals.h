// The loader's handler of signals, through which all of the program's are reached.
#pragma once

#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {

// At start-up: catches the signals that the net and the dispatcher raise.
void catch_own_signals();

// As CLONE_CLEAR_SIGHAND, for the program's handlers alone.
void clear_handlers();

}  // namespace arckfs_internal::preload
