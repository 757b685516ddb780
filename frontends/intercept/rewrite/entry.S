/* The way from a rewritten site into C++ and back.
 *
 * As with a syscall, only %rax, %rcx and %r11 change, and the red zone is left alone. Every
 * instruction here and in the slots unwinds to the site, because a thread may be cancelled at any
 * of them. A call that is passed on is made with the site's own stack and registers, which is what
 * lets vfork and clone work. */
#include <asm/unistd.h>

#include "frontends/intercept/base/assembly.inc"

#define JUMP 0xe9

/* DW_CFA_expression rules for where the return address is. */
#define CALLER_BY_R11 .cfi_escape 0x10, 16, 2, 0x7b, SLOT_CALLER
#define CALLER_BY_FRAME .cfi_escape 0x10, 16, 6, 0x08, RED_ZONE + 8, 0x1c, 0x06, 0x23, SLOT_CALLER
#define CALLER_BY_RIP .cfi_escape 0x10, 16, 7, 0x80, 0, 0x09, 256 - SLOT_BYTES, 0x1a, 0x23, SLOT_CALLER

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
	jne .Lnot_passed
	cmpb $JUMP, (%rcx)
	je .Lleave
	/* The slot has the syscall itself, which the net would catch. Only these must be made there. */
	.irp number, __NR_clone, __NR_clone3, __NR_vfork, __NR_rt_sigreturn
	cmpl $\number, FRAME_NUMBER(%rbp)
	je .Lleave
	.endr
	lea .Lby_door(%rip), %rcx
	jmp .Lleave
.Lnot_passed:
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

.Lby_door:
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	save r11
	CALLER_BY_FRAME
	call *arckfs_preload_door(%rip)
	restore r11
	CALLER_BY_R11
	lea RED_ZONE(%rsp), %rsp
	.cfi_def_cfa_offset 0
	lea SLOT_SERVED(%r11), %rcx
	jmp *%rcx

/* Signals are blocked, so nothing unwinds from here until the slot is back in the frame. */
.Lfork:
	.cfi_undefined %rip
	syscall
	lea arckfs_preload_forked(%rip), %rcx
	jmp .Lcall_rcx

.Lwide:
	.cfi_restore_state
	call_keeping_vectors
	jmp .Lanswered
	.cfi_endproc
	.size arckfs_preload_entry, . - arckfs_preload_entry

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
