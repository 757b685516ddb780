/* What the ways into the hook share. */
#include "frontends/intercept/base/slot.h"

#define RED_ZONE 128

/* Offsets from the preload's %rbp. From FRAME_NUMBER on this is a Frame, of hook.h. */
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

/* Takes a call's number and the address of its six arguments from where C passes them. */
.macro load_call
	mov %rdi, %rax
	mov (%rsi), %rdi
	mov 16(%rsi), %rdx
	mov 24(%rsi), %r10
	mov 32(%rsi), %r8
	mov 40(%rsi), %r9
	mov 8(%rsi), %rsi
.endm

/* Calls *%rcx, with the stack aligned to 64 bytes, and leaves its result in %rax. */
.macro call_keeping_vectors
	sub $VECTOR_BYTES, %rsp
	mov %rsp, %rsi
	call arckfs_preload_save_vectors
	call *%rcx
	mov %rsp, %rsi
	call arckfs_preload_restore_vectors
.endm
