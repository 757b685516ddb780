/* What the ways into the hook share. */
#include "frontends/intercept/base/slot.h"

#define RED_ZONE 128
/* x87, SSE, AVX and AVX-512 state, and the room that XSAVE's standard layout needs for it. */
#define XSAVE_MASK 0xe7
#define XSAVE_BYTES 2688
#define XSAVE_HEADER 512

/* Offsets from %rbp. From FRAME_NUMBER on this is a Frame, of hook.h. */
#define FRAME_NUMBER 16
#define FRAME_SLOT 72

.macro global name, type
	.globl \name
	.hidden \name
	.type \name, @\type
\name:
.endm

.macro save registers:vararg
	.irp register, \registers
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
.endm

.macro restore registers:vararg
	.irp register, \registers
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
.endm

/* Calls *%rcx, with the stack aligned to 64 bytes, and leaves its result in %rax. */
.macro call_keeping_vectors
	sub $XSAVE_BYTES, %rsp
	xor %edx, %edx
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	mov %rdx, XSAVE_HEADER + 8 * \n(%rsp)
	.endr
	mov $XSAVE_MASK, %eax
	xsave (%rsp)
	call *%rcx
	mov %rax, %rcx
	xor %edx, %edx
	mov $XSAVE_MASK, %eax
	xrstor (%rsp)
	mov %rcx, %rax
.endm
