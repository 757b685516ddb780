// Rewrites the sites that the net catches often, so that they are slow only at first.
//
// Only code that is mapped privately from a file is changed, since a JIT may move its own. These
// functions take no lock and no heap, so a signal handler may call them.
#pragma once

#include <ucontext.h>

#include "frontends/intercept/rewrite/detour.h"

namespace arckfs_internal::preload {

// Counts a trap by the syscall at `site`. A site that cannot be rewritten goes on trapping.
void note_trap(uintptr_t site, int number, const Diversion& diversion);

// Before the program's signal handler runs. A thread that was in a stub is put at its site, from
// which its stack can be unwound.
void leave_stub(ucontext_t& state);

}  // namespace arckfs_internal::preload
