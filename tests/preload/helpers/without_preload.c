/* Linked statically, so that the preload misses it. Takes the steps that its arguments name:
 *   write FD | print FD | flags FD | list FD | create PATH | chdir PATH | replace FD BY_FD |
 *   set NAME=VALUE | exec COMMAND... */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without libc, as Go does it. */
static long print(int file) {
  char bytes[4096];
  long result = SYS_read;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(file), "S"(bytes), "d"(sizeof(bytes))
                   : "rcx", "r11", "memory");
  return result < 0 ? result : write(STDOUT_FILENO, bytes, result);
}

static long list(int directory) {
  DIR* stream = fdopendir(directory);
  if (stream == NULL) return -1;
  for (const struct dirent* entry = NULL; (entry = readdir(stream)) != NULL;) {
    if (entry->d_name[0] != '.') dprintf(STDOUT_FILENO, "%s\n", entry->d_name);
  }
  return 0;
}

#ifdef MARKED_AS_GO
__asm__(
    ".pushsection .note.go.buildid, \"a\", @note\n"
    ".balign 4; .long 4, 4, 4; .ascii \"Go\\0\\0test\"\n"
    ".popsection");
#endif

int main(int count, char** words) {
  for (int at = 1; at + 1 < count; at += 2) {
    const char* step = words[at];
    char* operand = words[at + 1];
    long result = -1;
    if (strcmp(step, "write") == 0) result = write(atoi(operand), "text\n", 5);
    if (strcmp(step, "print") == 0) result = print(atoi(operand));
    if (strcmp(step, "flags") == 0) result = dprintf(1, "%d\n", fcntl(atoi(operand), F_GETFL));
    if (strcmp(step, "list") == 0) result = list(atoi(operand));
    if (strcmp(step, "create") == 0) result = creat(operand, 0644);
    if (strcmp(step, "chdir") == 0) result = chdir(operand);
    if (strcmp(step, "replace") == 0) result = dup2(atoi(words[++at + 1]), atoi(operand));
    if (strcmp(step, "set") == 0) result = putenv(operand);
    if (strcmp(step, "exec") == 0) result = execv(operand, &words[at + 1]);
    if (result < 0) err(1, "%s %s", step, operand);
  }
  return 0;
}
