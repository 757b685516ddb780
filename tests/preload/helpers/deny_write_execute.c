/* Runs a command under the seccomp filter of systemd's MemoryDenyWriteExecute=.
 *   deny_write_execute with-memfd|without-memfd COMMAND... */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
/* Refuses the call if its third argument has all these bits. */
#define REFUSE(call, bits)                                                                        \
  LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4), LOAD(args[2]),                       \
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int count, char** words) {
  if (count < 3) errx(2, "too few arguments");
  const unsigned memfd = strcmp(words[1], "with-memfd") == 0 ? ~0U : SYS_memfd_create;
  struct sock_filter rules[] = {
      REFUSE(SYS_mmap, PROT_WRITE | PROT_EXEC),     REFUSE(SYS_mprotect, PROT_EXEC),
      REFUSE(SYS_pkey_mprotect, PROT_EXEC),         REFUSE(memfd, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    err(2, "seccomp");
  }
  execvp(words[2], &words[2]);
  err(2, "%s", words[2]);
}
