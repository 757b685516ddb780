/* The way from a call that the net has caught into C++ and back.
 *
 * The thread comes here from its handler of SIGSYS or from a stub, with every register as at the
 * syscall but %rcx, which is the address after it. So the call is made with the program's own stack
 * and signal mask. The site may be in any code, so all vector registers are kept, and the
 * direction flag. */
#include "frontends/intercept/base/assembly.inc"

	.text
global arckfs_preload_trapped, function
	.cfi_startproc
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %rcx
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	save rcx /* The Frame's slot, and the address to return to. */
	.cfi_rel_offset %rip, 0
	save r9, r8, r10, rdx, rsi, rdi, rax
	pushf
	.cfi_adjust_cfa_offset 8
	save rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	cld
	and $-64, %rsp
	lea FRAME_NUMBER(%rbp), %rdi
	lea arckfs_preload_caught(%rip), %rcx
	call_keeping_vectors

	lea .Lpass(%rip), %rcx
	cmp $HOOK_PASS, %rax
	je .Lrestore
	lea .Lreturn(%rip), %rcx
	mov %rax, FRAME_NUMBER(%rbp)
.Lrestore:
	mov %rbp, %rsp
	.cfi_def_cfa_register %rsp
	restore rbp
	.cfi_restore %rbp
	popf
	.cfi_adjust_cfa_offset -8
	restore rax, rdi, rsi, rdx, r10, r8, r9
	jmp *%rcx
.Lpass:
	call *arckfs_preload_door(%rip)
.Lreturn:
	ret $RED_ZONE
	.cfi_endproc
	.size arckfs_preload_trapped, . - arckfs_preload_trapped

	.section .note.GNU-stack, "", @progbits
