/* The way from a rewritten site into C++ and back.
 *
 * As with a syscall, only %rax, %rcx and %r11 change, and the red zone is left alone. Every
 * instruction here and in the slots unwinds to the site, because a thread may be cancelled at any
 * of them. A call that is passed on is made with the site's own stack and registers, which is what
 * lets vfork and clone work. */
#include "frontends/intercept/base/slot.h"

#define RED_ZONE 128
/* x87, SSE, AVX and AVX-512 state, and the room that XSAVE's standard layout needs for it. */
#define XSAVE_MASK 0xe7
#define XSAVE_BYTES 2688
#define XSAVE_HEADER 512

/* Offsets from %rbp. From FRAME_NUMBER on this is a Frame, of hook.h. */
#define FRAME_NUMBER 16
#define FRAME_SLOT 72

/* DW_CFA_expression rules for where the return address is. */
#define CALLER_BY_R11 .cfi_escape 0x10, 16, 2, 0x7b, SLOT_CALLER
#define CALLER_BY_FRAME .cfi_escape 0x10, 16, 6, 0x08, RED_ZONE + 8, 0x1c, 0x06, 0x23, SLOT_CALLER
#define CALLER_BY_RIP .cfi_escape 0x10, 16, 7, 0x80, 0, 0x09, 256 - SLOT_BYTES, 0x1a, 0x23, SLOT_CALLER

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

	.text
	.balign 64
/* %r11 is the slot; the rest is as at the syscall. */
global arckfs_preload_entry, function
	.cfi_startproc
	.cfi_def_cfa %rsp, 0
	CALLER_BY_R11
	lea arckfs_preload_hook(%rip), %rcx
.Lcall_rcx:
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	save r11
	CALLER_BY_FRAME
	save r9, r8, r10, rdx, rsi, rdi, rax
	lahf /* With seto, a far cheaper pushf. */
	seto %al
	save rax, rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	and $-64, %rsp
	lea FRAME_NUMBER(%rbp), %rdi
	cmpb $0, arckfs_preload_wide_vectors(%rip)
	jne .Lwide

	sub $256, %rsp
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps %xmm\n, 16 * \n(%rsp)
	.endr
	call *%rcx
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps 16 * \n(%rsp), %xmm\n
	.endr

.Lanswered:
	mov FRAME_SLOT(%rbp), %r11
	lea SLOT_PASS(%r11), %rcx
	cmp $HOOK_PASS, %rax
	je .Lleave
	lea .Lfork(%rip), %rcx
	cmp $HOOK_PASS_FORK, %rax
	je .Lleave
	lea SLOT_SERVED(%r11), %rcx
	mov %rax, FRAME_NUMBER(%rbp)
.Lleave:
	.cfi_remember_state
	mov %rbp, %rsp
	.cfi_def_cfa_register %rsp
	restore rbp
	.cfi_restore %rbp
	restore rax
	add $0x7f, %al
	sahf
	restore rax, rdi, rsi, rdx, r10, r8, r9
	CALLER_BY_R11
	lea RED_ZONE + 8(%rsp), %rsp
	.cfi_def_cfa_offset 0
	jmp *%rcx

/* Signals are blocked, so nothing unwinds from here until the slot is back in the frame. */
.Lfork:
	.cfi_undefined %rip
	syscall
	lea arckfs_preload_forked(%rip), %rcx
	jmp .Lcall_rcx

.Lwide:
	.cfi_restore_state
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
	jmp .Lanswered
	.cfi_endproc
	.size arckfs_preload_entry, . - arckfs_preload_entry

/* long arckfs_preload_on_stack(Frame* frame, long (*function)(Frame*), void* top) */
global arckfs_preload_on_stack, function
	.cfi_startproc
	save rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov %rdx, %rsp
	call *%rsi
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	.cfi_endproc
	.size arckfs_preload_on_stack, . - arckfs_preload_on_stack

	.bss
global arckfs_preload_wide_vectors, object
	.skip 1

/* The slots live in this library, not in a mapping of their own, so that unwinders find the rule. */
	.section .bss.slots, "aw", @nobits
	.balign 4096
global arckfs_preload_slots, object
	.cfi_startproc
	.cfi_def_cfa %rsp, 0
	CALLER_BY_RIP
	.skip SLOT_COUNT * SLOT_BYTES
	.cfi_endproc
	.size arckfs_preload_slots, . - arckfs_preload_slots

	.section .note.GNU-stack, "", @progbits
