/* Built with each sanitizer. Uses a directory from threads, a mapping and a child; and then, if
 * asked, commits a fault.
 *   sanitized DIRECTORY [address | leak | thread | undefined] */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : err(3, "%s", #condition))

enum { kRounds = 200 };

static int unguarded;
static void* volatile leaked;

static void* use_files(void* name) {
  for (int round = 0; round < kRounds; ++round) {
    FILE* own = fopen(name, "w");
    CHECK(own != NULL && fputs(name, own) >= 0 && fclose(own) == 0 && unlink(name) == 0);
    const int shared = open("log", O_WRONLY | O_CREAT | O_APPEND, 0644);
    CHECK(write(shared, name, 1) == 1 && close(shared) == 0);
  }
  return NULL;
}

/* The sanitizer can miss two stores that are made at the same instant. So the threads take turns,
 * in a way that orders nothing. */
static void* race(void* unused) {
  static int is_taken;
  while (__atomic_exchange_n(&is_taken, 1, __ATOMIC_RELAXED) != 0) continue;
  ++*(volatile int*)&unguarded;
  __atomic_store_n(&is_taken, 0, __ATOMIC_RELAXED);
  return unused;
}

static void* leak(void* unused) {
  for (int block = 0; block < 100; ++block) leaked = malloc(10);
  return unused;
}

static void in_two_threads(void* (*work)(void*)) {
  pthread_t other = 0;
  CHECK(pthread_create(&other, NULL, work, "a") == 0);
  work("b");
  CHECK(pthread_join(other, NULL) == 0);
}

int main(int count, char** words) {
  CHECK(count > 1 && chdir(words[1]) == 0);
  unlink("log");
  in_two_threads(use_files);
  const int log = open("log", O_RDWR);
  CHECK(lseek(log, 0, SEEK_END) == 2L * kRounds);
  char* mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, log, 0);
  CHECK(mapped != MAP_FAILED);
  if (fork() == 0) _exit(pwrite(log, "c", 1, 0) == 1 ? 0 : 1);
  int status = 0;
  CHECK(wait(&status) > 0 && status == 0 && *mapped == 'c');
  CHECK(system("test -s log") == 0);

  const char* fault = count > 2 ? words[2] : "";
  char* volatile block = malloc(1);
  volatile int most = INT_MAX;
  if (strcmp(fault, "address") == 0) CHECK(pread(log, block, count, 0) == count);
  if (strcmp(fault, "leak") == 0) in_two_threads(leak);
  if (strcmp(fault, "thread") == 0) in_two_threads(race);
  if (strcmp(fault, "undefined") == 0) most += count;
  free(block);
  return 0;
}
