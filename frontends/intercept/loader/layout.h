/* Where switch.S finds the parts of a Context, which is at the base of %gs. */
#pragma once

#define CONTEXT_SELF 0
#define CONTEXT_OWN_FS 8
#define CONTEXT_DEFERRED 16
#define CONTEXT_REBLOCKED 24
#define CONTEXT_PASSES 32
#define CONTEXT_BUSY 36
/* Its Registers. */
#define CONTEXT_NUMBER 64
#define CONTEXT_ARGUMENTS 72
#define CONTEXT_FS 128
#define CONTEXT_RSP 136
#define CONTEXT_RESUME 144
#define CONTEXT_FLAGS 152
#define CONTEXT_R12 160
#define CONTEXT_KEPT 168
#define CONTEXT_VECTORS 256
