// fcntl() and flock() locks, as descriptors and processes come and go.
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <csignal>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

int lock(int file, int command) {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  return fcntl(file, command, &whole);
}

bool locked_for_others() {
  const Shared<bool> locked;
  in_child([&] { *locked = lock(open("f", O_RDWR), F_SETLK) != 0; });
  return *locked;
}

PRELOADED_TEST(Locks, AWaitNeverEndsByLockingAnotherFile) {
  ASSERT_EQ(flock(create("f"), LOCK_EX), 0);
  const int waiting = open("f", O_RDWR);
  const int host = create(on_host("h"));
  std::atomic<pid_t> waiter = 0;
  const std::jthread thread([&] {
    waiter = gettid();
    EXPECT_ERRNO(flock(waiting, LOCK_EX), EBADF);
  });
  // It sleeps between tries, and only then.
  wait_until([&] {
    return waiter != 0 && contents_of("/proc/self/task/" + std::to_string(waiter) + "/syscall")
                              .starts_with(std::to_string(SYS_clock_nanosleep) + " ");
  });
  EXPECT_WORKS(dup2(host, waiting));
}

void tick(void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_REAL, &often, nullptr);
}

PRELOADED_TEST(Locks, ClosingAnyDescriptorDropsRecordLocks) {
  const int file = create("f");
  EXPECT_WORKS(lock(file, F_SETLK));
  EXPECT_EQ(output_of("cat f"), "");
  EXPECT_TRUE(locked_for_others());
  close(dup(file));
  EXPECT_FALSE(locked_for_others());
}

PRELOADED_TEST(Locks, AVforkChildCannotDropItsParents) {
  const int file = create("f");
  EXPECT_WORKS(lock(file, F_SETLK));
  const pid_t child = vfork();
  if (child == 0) _exit(close(file));
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_TRUE(locked_for_others());
}

PRELOADED_TEST(Locks, NorCanOneThatOpensTheFileItself) {
  EXPECT_WORKS(lock(create("f"), F_SETLK));
  const pid_t child = vfork();
  if (child == 0) _exit(close(open("f", O_RDONLY)) == 0 && open("f", O_RDONLY) >= 0 ? 0 : 1);
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_TRUE(locked_for_others());
}

PRELOADED_TEST(Locks, TruncatingByNameKeepsThemButAnyCloseDropsThem) {
  EXPECT_WORKS(lock(create("f", "data"), F_SETLK));
  EXPECT_WORKS(truncate("f", 1));
  EXPECT_TRUE(locked_for_others());
  EXPECT_WORKS(close(open("f", O_RDONLY)));
  EXPECT_FALSE(locked_for_others());
}

// A vfork child holds `first` open while it is closed, and while "f" is opened and locked again.
void expect_a_later_lock_to_outlast(int first) {
  static std::atomic<int> step = 0;
  std::thread spawner([] {
    const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
      for (step = 1; step != 2;) sched_yield();  // NOLINT(clang-analyzer-unix.Vfork)
      _exit(0);
    }
    waitpid(child, nullptr, 0);
  });
  wait_until([] { return step == 1; });
  EXPECT_WORKS(close(first));
  EXPECT_WORKS(lock(open("f", O_RDWR), F_SETLK));
  step = 2;
  spawner.join();
  EXPECT_TRUE(locked_for_others());
}

PRELOADED_TEST(Locks, AChildThatOutlastsACloseDropsNoLaterOne) {
  const int first = create("f");
  EXPECT_WORKS(lock(first, F_SETLK));
  expect_a_later_lock_to_outlast(first);
}

PRELOADED_TEST(Locks, NorDoesItWhereTheFirstLockWasAParents) {
  const int first = create("f");
  EXPECT_WORKS(lock(first, F_SETLK));
  EXPECT_WORKS(close(open("f", O_RDONLY)));
  Child([&] { expect_a_later_lock_to_outlast(first); }).join();
}

PRELOADED_TEST(Locks, TheyCrossExecAndEndWithTheHolder) {
  const int file = create("f");
  Child holder([&] {
    EXPECT_WORKS(lock(file, F_SETLK));
    execl("/bin/sh", "sh", "-c", ": >ready; exec sleep 600", nullptr);
  });
  wait_until([&] { return access("ready", F_OK) == 0 || !holder.running(); });
  EXPECT_ERRNO(lock(file, F_SETLK), EAGAIN);
  holder.kill();
  EXPECT_WORKS(lock(file, F_SETLKW));
}

PRELOADED_TEST(Locks, FlockBelongsToTheOpenFile) {
  const int file = create("f");
  const int other = open("f", O_RDONLY);
  EXPECT_EQ(output_of("flock -n " + std::to_string(file) + " && echo taken"), "taken\n");
  EXPECT_ERRNO(flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
  close(file);
  EXPECT_WORKS(flock(other, LOCK_EX));
}

PRELOADED_TEST(Locks, AHandlerEndsAWaitUnlessItRestarts) {
  static const int held = create("f");
  const int waiting = open("f", O_RDWR);
  EXPECT_WORKS(lock(held, F_OFD_SETLK));
  EXPECT_WORKS(flock(held, LOCK_EX));
  tick([](int /*signal*/) {}, 0);
  EXPECT_ERRNO(lock(waiting, F_SETLKW), EINTR);
  EXPECT_ERRNO(flock(waiting, LOCK_EX), EINTR);
  tick([](int /*signal*/) { flock(held, LOCK_UN); }, SA_RESTART);
  EXPECT_WORKS(flock(waiting, LOCK_EX));
}

}  // namespace
}  // namespace arckfs_test
