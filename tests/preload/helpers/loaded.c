/* A program for the loader, linked statically or with a library beside it. Its first argument says
 * what to do. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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

static volatile sig_atomic_t handled_by_parent;
static void parents_handler(int signal) { handled_by_parent = signal; }
static void childs_handler(int signal) { (void)signal; }

static int set_own_handler(void* unused) { return signal(SIGUSR1, childs_handler) == unused; }

static pthread_barrier_t all_started;

static void* ask_often(void* unused) {
  pthread_barrier_wait(&all_started);
  for (int round = 0; round < 2000; ++round) {
    if (access("/", F_OK) != 0) abort();
  }
  return unused;
}

/* Children that share memory leave their parent's handlers, and its later threads, alone. */
static int share_memory(void) {
  static char stack[65536] __attribute__((aligned(16)));
  signal(SIGUSR1, parents_handler);
  for (int waits = 0; waits <= CLONE_VFORK; waits += CLONE_VFORK) {
    const int flags = CLONE_VM | CLONE_FILES | SIGCHLD | waits;
    if (waitpid(clone(set_own_handler, stack + sizeof(stack), flags, NULL), NULL, 0) < 0) return 1;
  }
  pthread_t threads[4];
  pthread_barrier_init(&all_started, NULL, 4);
  for (int index = 0; index < 4; ++index) pthread_create(&threads[index], NULL, ask_often, NULL);
  for (int index = 0; index < 4; ++index) pthread_join(threads[index], NULL);
  raise(SIGUSR1);
  return printf("%d\n", handled_by_parent == SIGUSR1) < 0;
}

__attribute__((noinline)) void end_deep_inside(const char* how) {
  if (strcmp(how, "abort") == 0) abort();
  if (write(STDOUT_FILENO, "waiting\n", 8) == 8) (void)getchar();
}

int main(int count, char** arguments) {
  const char* what = count > 1 ? arguments[1] : "describe";
  if (strcmp(what, "describe") == 0) return describe(arguments[0]);
  if (strcmp(what, "vanish") == 0 && unlink(arguments[0]) == 0) what = "again";
  if (strcmp(what, "move") == 0) return rename(arguments[0], arguments[2]) || describe("moved");
  if (strcmp(what, "share") == 0) return share_memory();
  if (strcmp(what, "again") == 0) return execl("/proc/self/exe", "again", NULL);
  if (strcmp(what, "append") == 0) {
    return write(open(arguments[2], O_WRONLY | O_CREAT | O_APPEND, 0644), "x", 1) != 1;
  }
  end_deep_inside(what);
  return 0;
}
