/* A library whose constructor runs even before the preload's, and does what argv[1] says. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* As a debugger or a uprobe sets one. */
static void set_breakpoint(uintptr_t address) {
  if (mprotect((void*)(address & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) abort();
  *(volatile uint8_t*)address = 0xcc;
}

static void* idle(void* unused) {
  pause();
  return unused;
}

__attribute__((constructor)) static void meddle(int count, char** arguments) {
  const char* task = count > 1 ? arguments[1] : "";
  pthread_t thread;
  if (strcmp(task, "break-mkdir") == 0) set_breakpoint((uintptr_t)mkdir);
  if (strcmp(task, "break-getppid") == 0) set_breakpoint((uintptr_t)getppid);
  if (strcmp(task, "start-thread") == 0 && pthread_create(&thread, NULL, idle, NULL) != 0) abort();
}
