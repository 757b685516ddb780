/* What patch.cc and entry.S agree on. Each rewritten site jumps to a slot of its own:
 *
 *   0            the instructions displaced from before the syscall
 *                lea slot, %r11; jmp arckfs_preload_entry
 *   SLOT_PASS    jmp to the site's syscall, or the syscall itself if it was displaced
 *   SLOT_SERVED  the instructions displaced from after the syscall; jmp back
 *   SLOT_CALLER  the address after the site's syscall, for unwinders
 *
 * No slot moves the stack pointer, so one unwinding rule covers them all. */
#pragma once

#define SLOT_PASS 28
#define SLOT_SERVED 33
#define SLOT_CALLER 56
#define SLOT_BYTES 64
#define SLOT_COUNT 1024

/* Answers of the hook that are not results. No system call returns either. */
#define HOOK_PASS (-4097)      /* Make the call as it was. */
#define HOOK_PASS_FORK (-4098) /* The same, then call arckfs_preload_forked() in each process. */

/* The widest vector registers that the processor has, if not SSE's, and the room to save all. */
#define VECTORS_AVX 1
#define VECTORS_AVX512 2
#define VECTOR_BYTES 2176
