/* The way to the kernel for the dispatcher's own calls, and the way to another stack. */
#include "frontends/intercept/base/assembly.inc"

	.text
/* long arckfs_preload_kernel(long number, const long* arguments) */
global arckfs_preload_kernel, function
	.cfi_startproc
	load_call
	jmp *arckfs_preload_door(%rip)
.Lown_door:
	syscall
	ret
	.cfi_endproc
	.size arckfs_preload_kernel, . - arckfs_preload_kernel

/* long arckfs_preload_return(long result) */
global arckfs_preload_return, function
	.cfi_startproc
	mov %rdi, %rax
	restore rcx
	.cfi_register %rip, %rcx
	jmp *%rcx
	.cfi_endproc
	.size arckfs_preload_return, . - arckfs_preload_return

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

	.data
	.balign 8
global arckfs_preload_door, object
	.quad .Lown_door

	.section .note.GNU-stack, "", @progbits
