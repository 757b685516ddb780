/* A program for the loader, linked statically or with a library beside it. Its first argument says
 * what to do. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef NEEDING
int count_once(void);
#else
static int count_once(void) { return 0; }
#endif

static int describe(const char* first_argument) {
  char name[16] = "";
  char file[4096] = "";
  prctl(PR_GET_NAME, name);
  if (readlink("/proc/self/exe", file, sizeof(file) - 1) < 0) return 1;
  printf("%s %s %s %s %d\n", first_argument, (const char*)getauxval(AT_EXECFN), name, file,
         count_once());
  return 0;
}

__attribute__((noinline)) void end_deep_inside(const char* how) {
  if (strcmp(how, "abort") == 0) abort();
  if (write(STDOUT_FILENO, "waiting\n", 8) == 8) (void)getchar();
}

int main(int count, char** arguments) {
  const char* what = count > 1 ? arguments[1] : "describe";
  if (strcmp(what, "describe") == 0) return describe(arguments[0]);
  if (strcmp(what, "again") == 0) return execl("/proc/self/exe", "again", NULL);
  if (strcmp(what, "append") == 0) {
    return write(open(arguments[2], O_WRONLY | O_CREAT | O_APPEND, 0644), "x", 1) != 1;
  }
  end_deep_inside(what);
  return 0;
}
