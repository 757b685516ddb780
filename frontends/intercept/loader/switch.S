/* The ways between the program and the loader's side. None of them touches the program's stack.
 *
 * A signal that comes on the way in, or on the loader's side, is deferred. On the way out the
 * handler finishes the way itself, so the program's handlers only ever see the program's own
 * registers. signals.cc relies on the order of the labels here. */
#include <asm/unistd.h>

#include "frontends/intercept/base/assembly.inc"
#include "frontends/intercept/loader/layout.h"

#define SIG_UNBLOCK 1
#define RESTART (-512) /* kRestart */

/* Unwinding rules for while %rsp is the Context: DW_CFA_def_cfa_expression and DW_CFA_expression,
 * with DW_OP_breg7 and an offset of two bytes. */
#define AT_RSP(offset) 0x77, ((offset) & 0x7f) | 0x80, (offset) >> 7
.macro unwind_by_context
	.cfi_escape 0x0f, 4, AT_RSP(CONTEXT_RSP), 0x06
	.cfi_escape 0x10, 16, 3, AT_RSP(CONTEXT_RESUME)
.endm

.macro each_argument step
	\step CONTEXT_NUMBER, rax
	\step CONTEXT_ARGUMENTS, rdi
	\step CONTEXT_ARGUMENTS+8, rsi
	\step CONTEXT_ARGUMENTS+16, rdx
	\step CONTEXT_ARGUMENTS+24, r10
	\step CONTEXT_ARGUMENTS+32, r8
	\step CONTEXT_ARGUMENTS+40, r9
.endm

.macro each_kept step
	\step CONTEXT_R12, r12
	\step CONTEXT_KEPT, rbx
	\step CONTEXT_KEPT+8, rbp
	\step CONTEXT_KEPT+16, r13
	\step CONTEXT_KEPT+24, r14
	\step CONTEXT_KEPT+32, r15
.endm

.macro put offset, register
	mov %\register, \offset(%rsp)
.endm

.macro get offset, register
	mov \offset(%rsp), %\register
.endm

.macro each_sse step
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	\step \n
	.endr
.endm

.macro put_sse n
	movaps %xmm\n, CONTEXT_VECTORS + 16 * \n(%rsp)
.endm

.macro get_sse n
	movaps CONTEXT_VECTORS + 16 * \n(%rsp), %xmm\n
.endm

/* Takes the program's flags and stack, and leaves the address to resume at in the register. */
.macro back_to_program resume
	btl $10, CONTEXT_FLAGS(%rsp)
	jnc 1f
	std
1:	movzbl CONTEXT_FLAGS+1(%rsp), %eax
	shl $5, %al /* which leaves the overflow flag in the carry flag */
	setc %al
	mov CONTEXT_FLAGS(%rsp), %ah
	add $0x7f, %al
	sahf
	each_argument get
	get CONTEXT_RESUME, \resume
	get CONTEXT_RSP, rsp
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %\resume
.endm

	.text
	.balign 64
global arckfs_loader_enter, function
	.cfi_startproc
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %rcx
	mov %rsp, %gs:CONTEXT_RSP
	mov %rcx, %gs:CONTEXT_RESUME
	mov %gs:CONTEXT_SELF, %rsp
	unwind_by_context
	each_argument put
	put CONTEXT_R12, r12
	pushf
	pop %rax
	put CONTEXT_FLAGS, rax
	cld
	movl $1, CONTEXT_PASSES(%rsp)
	mov %rsp, %rdi
	call arckfs_loader_must_serve
	test %al, %al
	jz arckfs_loader_leaving

	.irp number, __NR_newfstatat, __NR_openat, __NR_statx
	cmpl $\number, CONTEXT_NUMBER(%rsp)
	je .Lshort_way
	.endr
	jmp .Lserve

/* The short way of host_links.h, with no change of %fs and no return to mispredict. Of the vector
 * registers it changes only what SSE can. */
.Lshort_way:
	each_sse put_sse
	mov %rsp, %rdi
	call arckfs_loader_suits_short_way
	test %al, %al
	jz arckfs_loader_usual_way
	each_argument get
global arckfs_loader_short_way_checks, notype
	cmpq $0, CONTEXT_DEFERRED(%rsp)
	jne arckfs_loader_usual_way
	syscall
global arckfs_loader_short_way_returns, notype
	mov %rsp, %rdi
	mov %rax, %rsi
	call arckfs_loader_ends_short_way
	test %al, %al
	jz arckfs_loader_usual_way
	each_sse get_sse
	jmp arckfs_loader_leaving

global arckfs_loader_usual_way, notype
	each_sse get_sse
.Lserve:
	each_kept put
	lea CONTEXT_VECTORS(%rsp), %rsi
	call arckfs_preload_save_vectors
	rdfsbase %rax
	put CONTEXT_FS, rax
	get CONTEXT_OWN_FS, rax
	wrfsbase %rax
	mov %rsp, %rdi
	call arckfs_loader_serve
.Lleave:
	lea CONTEXT_VECTORS(%rsp), %rsi
	call arckfs_preload_restore_vectors
	get CONTEXT_FS, rax
	wrfsbase %rax

global arckfs_loader_leaving, notype
	cmpq $0, CONTEXT_DEFERRED(%rsp)
	je .Lnone_deferred
	mov $__NR_rt_sigprocmask, %eax
	mov $SIG_UNBLOCK, %edi
	lea CONTEXT_DEFERRED(%rsp), %rsi
	xor %edx, %edx
	mov $8, %r10d
	syscall
	movq $0, CONTEXT_REBLOCKED(%rsp)
	movq $0, CONTEXT_DEFERRED(%rsp)
.Lnone_deferred:
	cmpl $0, CONTEXT_PASSES(%rsp)
	jne .Lpass
	back_to_program rcx
	jmp *%rcx

/* The kernel takes %rcx and %r11. With the address in %r12, a debugger can unwind a thread that is
 * waiting here. */
.Lpass:
	unwind_by_context
	back_to_program r12
	.cfi_undefined %r12
	syscall
global arckfs_loader_passed, notype
	mov %r12, %rcx
	.cfi_register %rip, %rcx
	mov %gs:CONTEXT_R12, %r12
	.cfi_restore %r12
	jmp *%rcx
global arckfs_loader_left, notype
	.cfi_endproc
	.size arckfs_loader_enter, . - arckfs_loader_enter

/* long arckfs_loader_clone(long number, const long* arguments) */
global arckfs_loader_clone, function
	.cfi_startproc
	load_call
	syscall
	test %rax, %rax
	jz .Lin_child
	ret
.Lin_child:
	.cfi_undefined %rip
	get CONTEXT_OWN_FS, rax
	wrfsbase %rax
	wrgsbase %rsp
	mov %rsp, %rdi
	call arckfs_loader_child
	mov %rsp, %rdi
global arckfs_loader_start, notype
	mov %rdi, %rsp
	each_kept get
	jmp .Lleave
	.cfi_endproc
	.size arckfs_loader_clone, . - arckfs_loader_clone

/* void arckfs_loader_exit(long status). Signals are blocked, so no stack is needed. */
global arckfs_loader_exit, function
	mov $__NR_exit, %eax
	movl $0, %gs:CONTEXT_BUSY
	syscall
	.size arckfs_loader_exit, . - arckfs_loader_exit

/* long arckfs_loader_wait(long number, const long* arguments) */
global arckfs_loader_wait, function
	.cfi_startproc
	load_call
global arckfs_loader_wait_checks, notype
	cmpq $0, %gs:CONTEXT_DEFERRED
	jne arckfs_loader_wait_refused
	syscall
global arckfs_loader_wait_returns, notype
	ret
global arckfs_loader_wait_refused, notype
	mov $RESTART, %rax
	ret
	.cfi_endproc
	.size arckfs_loader_wait, . - arckfs_loader_wait

/* Calls arckfs_loader_signal(signal, info, context, fs) on the loader's side. */
global arckfs_loader_handler, function
	.cfi_startproc
	save rbx
	rdfsbase %rbx
	mov %gs:CONTEXT_OWN_FS, %rax
	wrfsbase %rax
	mov %rbx, %rcx
	call arckfs_loader_signal
	wrfsbase %rbx
	restore rbx
	ret
	.cfi_endproc
	.size arckfs_loader_handler, . - arckfs_loader_handler

global arckfs_loader_restorer, function
	mov $__NR_rt_sigreturn, %rax
	syscall
	.size arckfs_loader_restorer, . - arckfs_loader_restorer

	.section .note.GNU-stack, "", @progbits
