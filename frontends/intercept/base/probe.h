// Touches a byte of the program's memory, and says whether that faulted.
//
// As in the kernel, each such instruction is listed with the place to go on from, and the handler
// of SIGSEGV and SIGBUS looks there first. So a probe that succeeds costs one access.
#pragma once

#include <ucontext.h>

namespace arckfs_internal::preload {

#define ARCKFS_PROBE(instruction)            \
  "1: " instruction                          \
  "\n"                                       \
  ".pushsection arckfs_probes, \"a?\"\n"     \
  ".balign 4\n.long 1b - ., %l[fault] - .\n" \
  ".popsection"

inline bool can_load(const void* at) {
  asm goto(ARCKFS_PROBE("cmpb $0, (%0)") : : "r"(at) : "cc" : fault);
  return true;
fault:
  return false;
}

// Stores the byte that it finds, so it is only for memory that the call may overwrite.
inline bool can_store(void* at) {
  asm goto(ARCKFS_PROBE("orb $0, (%0)") : : "r"(at) : "cc" : fault);
  return true;
fault:
  return false;
}

// The same, for a byte that another thread may be storing to.
inline bool can_store_atomically(void* at) {
  asm goto(ARCKFS_PROBE("lock orb $0, (%0)") : : "r"(at) : "cc" : fault);
  return true;
fault:
  return false;
}

// If a probe raised the signal, has it return false once the handler returns.
[[nodiscard]] bool fail_probe(ucontext_t& context);

}  // namespace arckfs_internal::preload
