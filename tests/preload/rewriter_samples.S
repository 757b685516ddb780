/* Small stand-ins for libc, each with the unwind index that the planner reads. */

/* sample NAME ... end_sample NAME: one function, between NAME and NAME_end, indexed by NAME_index.
 * With `end_sample NAME, COLD`, the index has a second function, from the label COLD on. */
.macro sample name
	.text
	.balign 16
	.globl \name, \name\()_end, \name\()_index
\name:
.endm

.macro end_sample name, cold
\name\()_end:
	.section .rodata
	.balign 4
\name\()_index:
	.byte 1, 0x1b, 3, 0x3b
	.long 0, (9f - 8f) / 8
8:	.irp start, \name \cold
	.long \start - \name\()_index, .Ldescription - \name\()_index
	.endr
9:
.endm

	.section .rodata
	.balign 4
.Lcommon:
	.long 0, 0
	.byte 1
	.asciz "zR"
.Ldescription:
	.long 0, . - .Lcommon

#define GETPID 39
#define GETPPID 110

/* The bytes of a hooked site, inside a constant; then a real one, and one of another call. */
sample decoy
	movabs $0x90050f00000027b8, %rdx
	mov $GETPPID, %eax
	syscall
	mov $GETPID, %eax
	syscall
	ret
end_sample decoy

/* long joined(bool hooked): a branch leads straight to the syscall, so its number is not certain. */
sample joined
	mov $GETPID, %eax
	test %edi, %edi
	jnz 1f
	mov $GETPPID, %eax
1:	syscall
	add $1000000000, %rax
	ret
end_sample joined

/* The same, by way of a switch's table, whose first case is in the function's cold part. */
sample switched
	lea switched_table(%rip), %rdx
	movslq 4(%rdx), %rcx
	add %rdx, %rcx
	mov $GETPID, %eax
	jmp *%rcx
	mov $GETPPID, %eax
.Lcase:	syscall
	add $1000000000, %rax
	ret
.Lcold:	ud2
end_sample switched, .Lcold
	.globl switched_table
switched_table:
	.long .Lcold - switched_table, .Lcase - switched_table

/* The same, by way of a branch that skips a lock prefix. */
sample unlocked
	mov $GETPID, %eax
	test %edi, %edi
	jnz 1f
	mov $GETPPID, %eax
	lock
1:	incl -8(%rsp)
	syscall
	add $1000000000, %rax
	ret
end_sample unlocked

/* Traps, then makes a call at each kind of site. All the while %rbp equals %rsp. */
sample stepped
	.cfi_startproc
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	int3
	mov $GETPID, %eax
	syscall
	mov $GETPID, %eax
	jmp 1f
1:	syscall
	add $1000000000, %rax
	.globl stepped_last
stepped_last:
	pop %rbp
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
end_sample stepped

/* The second site has no room on either side. */
sample cramped
	mov $GETPID, %eax
	syscall
	jmp 1f
1:	syscall
	ret
end_sample cramped

/* void NAME(const State* before, State* after): loads everything that a syscall preserves, makes
 * one, and stores it all. The layout is State's, in rewriter_test.cc. */
#define INTEGERS rbx, rbp, r12, r13, r14, r15, rdx, r8, r9, r10
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
.macro preserving name, move, vector
sample \name
	.irp register, rbx, rbp, r12, r13, r14, r15
	push %\register
	.endr
	.set at, 0
	.irp n, VECTORS
	\move at(%rdi), %\vector\n
	mov 512 + 8 * \n(%rdi), %rax
	mov %rax, -128 + 8 * \n(%rsp)
	.set at, at + 32
	.endr
	.set at, 640
	.irp register, INTEGERS
	mov at(%rdi), %\register
	.set at, at + 8
	.endr
	mov $0x7f, %al
	add $1, %al /* Sets the overflow and sign flags, */
	stc         /* and this the carry. */
	mov $GETPID, %eax
	syscall
	seto 720(%rsi)
	sets 721(%rsi)
	setc 722(%rsi)
	setnz 723(%rsi)
	.set at, 0
	.irp n, VECTORS
	\move %\vector\n, at(%rsi)
	mov -128 + 8 * \n(%rsp), %rax
	mov %rax, 512 + 8 * \n(%rsi)
	.set at, at + 32
	.endr
	.set at, 640
	.irp register, INTEGERS
	mov %\register, at(%rsi)
	.set at, at + 8
	.endr
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
	.endr
	ret
end_sample \name
.endm

preserving narrow, movups, xmm
preserving wide, vmovups, ymm

	.section .note.GNU-stack, "", @progbits
