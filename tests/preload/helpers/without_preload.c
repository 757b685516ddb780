/* Linked statically, so that the preload misses it. Takes the steps that its arguments name:
 *   write FD | create PATH | chdir PATH | replace FD BY_FD | set NAME=VALUE | exec COMMAND... */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** words) {
  for (int at = 1; at + 1 < count; at += 2) {
    const char* step = words[at];
    char* operand = words[at + 1];
    long result = -1;
    if (strcmp(step, "write") == 0) result = write(atoi(operand), "lost\n", 5);
    if (strcmp(step, "create") == 0) result = creat(operand, 0644);
    if (strcmp(step, "chdir") == 0) result = chdir(operand);
    if (strcmp(step, "replace") == 0) result = dup2(atoi(words[++at + 1]), atoi(operand));
    if (strcmp(step, "set") == 0) result = putenv(operand);
    if (strcmp(step, "exec") == 0) result = execv(operand, &words[at + 1]);
    if (result < 0) err(1, "%s %s", step, operand);
  }
  return 0;
}
