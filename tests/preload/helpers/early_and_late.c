/* A library that logs to the pool and to the host from its constructor and its destructor. */
#include <err.h>
#include <stdio.h>

static void log_to_both(const char* line) {
  const char* const paths[] = {"m/log", "log"};
  for (int i = 0; i < 2; ++i) {
    FILE* log = fopen(paths[i], "a");
    if (log == NULL || fputs(line, log) < 0 || fclose(log) != 0) err(1, "%s", paths[i]);
  }
}

__attribute__((constructor)) static void early(void) { log_to_both("early\n"); }
__attribute__((destructor)) static void late(void) { log_to_both("late\n"); }
