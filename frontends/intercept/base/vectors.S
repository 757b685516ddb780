/* Saves and restores every vector register, as a system call must seem to. XSAVE and XRSTOR would
 * take ten times as long.
 *
 * The area is at %rsi, aligned to 64 bytes. Of the other registers only %r11 and the flags change.
 * If the upper parts of the first sixteen were zero, they are left marked as unused, since some
 * processors run SSE code slowly while they are not. */
#include "frontends/intercept/base/assembly.inc"

#define LOW 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define HIGH 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define MASKS 2048
#define USES_UPPER_PARTS 2112

.macro store move, kind, numbers:vararg
	.irp n, \numbers
	\move %\kind\n, 64 * \n(%rsi)
	.endr
.endm

.macro fetch move, kind, numbers:vararg
	.irp n, \numbers
	\move 64 * \n(%rsi), %\kind\n
	.endr
.endm

	.text
global arckfs_preload_save_vectors, function
	.cfi_startproc
	cmpb $VECTORS_AVX, arckfs_preload_vectors(%rip)
	jb .Lsave_sse
	je .Lsave_avx
	store vmovaps, zmm, LOW, HIGH
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	kmovq %k\n, MASKS + 8 * \n(%rsi)
	.endr
	vpternlogq $0xfe, %zmm1, %zmm2, %zmm0
	vpternlogq $0xfe, %zmm4, %zmm5, %zmm3
	vpternlogq $0xfe, %zmm7, %zmm8, %zmm6
	vpternlogq $0xfe, %zmm10, %zmm11, %zmm9
	vpternlogq $0xfe, %zmm13, %zmm14, %zmm12
	vpternlogq $0xfe, %zmm3, %zmm6, %zmm0
	vpternlogq $0xfe, %zmm12, %zmm15, %zmm9
	vporq %zmm9, %zmm0, %zmm0
	vptestmq %zmm0, %zmm0, %k0
	kmovw %k0, %r11d
	test $0xfc, %r11d
.Lsaved:
	setnz USES_UPPER_PARTS(%rsi)
	vzeroupper
	ret
.Lsave_avx:
	store vmovaps, ymm, LOW
	.irp n, LOW
	vorps %ymm\n, %ymm0, %ymm0
	.endr
	vextractf128 $1, %ymm0, %xmm0
	vptest %xmm0, %xmm0
	jmp .Lsaved
.Lsave_sse:
	store movaps, xmm, LOW
	ret
	.cfi_endproc
	.size arckfs_preload_save_vectors, . - arckfs_preload_save_vectors

global arckfs_preload_restore_vectors, function
	.cfi_startproc
	cmpb $VECTORS_AVX, arckfs_preload_vectors(%rip)
	jb .Lrestore_sse
	je .Lrestore_avx
	fetch vmovaps, zmm, HIGH
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	kmovq MASKS + 8 * \n(%rsi), %k\n
	.endr
	cmpb $0, USES_UPPER_PARTS(%rsi)
	je .Lrestore_lower_parts
	fetch vmovaps, zmm, LOW
	ret
.Lrestore_avx:
	cmpb $0, USES_UPPER_PARTS(%rsi)
	je .Lrestore_lower_parts
	fetch vmovaps, ymm, LOW
	ret
.Lrestore_lower_parts:
	vzeroupper
.Lrestore_sse:
	fetch movaps, xmm, LOW
	ret
	.cfi_endproc
	.size arckfs_preload_restore_vectors, . - arckfs_preload_restore_vectors

	.bss
global arckfs_preload_vectors, object
	.skip 1

	.section .note.GNU-stack, "", @progbits
