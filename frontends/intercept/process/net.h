// The net, which catches the system calls of code that has not been rewritten.
//
// It is Linux's syscall user dispatch. Outside a Section, a `syscall` instruction anywhere but in
// one range of code raises SIGSYS, and the call is then taken to the hook. Linux keeps the setting
// for each thread, and no new thread or process inherits it. The preload and the loader each define
// these functions in their own way.
#pragma once

#include "frontends/intercept/base/section.h"

namespace arckfs_internal::preload {

inline constexpr int kUserDispatchCode = 2;  // SYS_USER_DISPATCH, which glibc's headers lack

// Sets the net for the calling thread, unless that has been done. Under the preload, a new thread
// gets here through libc's first change of its signal mask.
void set_net_in_thread();
// The same in a new process, if the thread that made it had the net. A process that has lost its
// signal handlers gets none.
void set_net_in_child(bool keeps_handlers);
// Takes the net from the calling thread for good. False if it must stay.
bool lift_net();

}  // namespace arckfs_internal::preload
