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

bool locked_for_others(const char* name = "f") {
  const Shared<bool> locked;
  in_child([&] { *locked = lock(open(name, O_RDWR), F_SETLK) != 0; });
  return *locked;
}

PRELOADED_TEST(Locks, AWaitNeverEndsByLockingAnotherFile) {
  const int held = create("f");
  ASSERT_EQ(flock(held, LOCK_EX), 0);
  const int waiting = open("f", O_RDWR);
  const int kept = dup(waiting);
  const int host = create(on_host("h"));
  std::jthread thread([&] { EXPECT_WORKS(flock(waiting, LOCK_EX)); });
  const auto is_waiting = [] {
    return output_of(built("arckfs") + " status --json").find(R"("for": "lock")") !=
           std::string::npos;
  };
  wait_until(is_waiting);
  EXPECT_WORKS(dup2(host, waiting));
  EXPECT_WORKS(flock(held, LOCK_UN));
  thread.join();
  EXPECT_WORKS(flock(open(on_host("h").c_str(), O_RDWR), LOCK_EX | LOCK_NB));
  EXPECT_ERRNO(flock(held, LOCK_EX | LOCK_NB), EWOULDBLOCK);
  EXPECT_WORKS(close(kept));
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

PRELOADED_TEST(Locks, AFailedExecKeepsThemAll) {
  ASSERT_EQ(lock(create("f", "", O_CLOEXEC), F_SETLK), 0);
  ASSERT_EQ(lock(create("inherited"), F_SETLK), 0);
  const std::string junk = on_host("junk");
  close(create(junk, "junk"));
  EXPECT_ERRNO(execl(junk.c_str(), "junk", nullptr), EACCES);
  chmod(junk.c_str(), 0755);
  EXPECT_ERRNO(execl(junk.c_str(), "junk", nullptr), ENOEXEC);
  EXPECT_ERRNO(execl("/bin/true", std::string(200000, 'x').c_str(), nullptr), E2BIG);
  EXPECT_TRUE(locked_for_others("f"));
  EXPECT_TRUE(locked_for_others("inherited"));
}

// The new program prints, and then waits for input. A failed exec has seen other flags before.
void expect_exec_to_unlock_what_it_closes(std::vector<const char*> command) {
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  require(pipe2(input.data(), O_CLOEXEC) == 0 && pipe2(output.data(), O_CLOEXEC) == 0, "pipe");
  command.push_back(nullptr);
  Child holder([&] {
    const int inherited = create("inherited", "", O_CLOEXEC);
    const int twice = create("open twice");
    fcntl(twice, F_DUPFD_CLOEXEC, 0);
    for (const int file : {inherited, twice, create("closed", "", O_CLOEXEC)}) {
      EXPECT_WORKS(lock(file, F_SETLK));
    }
    EXPECT_ERRNO(execl("/", "/", nullptr), EACCES);
    fcntl(inherited, F_SETFD, 0);
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    execv(command[0], const_cast<char**>(command.data()));
  });
  close(output[1]);
  ASSERT_NE(get(output[0], 1), "");
  EXPECT_TRUE(locked_for_others("inherited"));
  EXPECT_FALSE(locked_for_others("closed"));
  EXPECT_FALSE(locked_for_others("open twice"));
  holder.kill();
  EXPECT_FALSE(locked_for_others("inherited"));
}

PRELOADED_TEST(Locks, AnExecEndsThoseOnTheFilesThatItCloses) {
  expect_exec_to_unlock_what_it_closes({"/bin/sh", "-c", "echo; read line"});
  const char* const without_preload = HELPERS "/without-preload";
  for (const char* net : {"1", "0"}) {
    setenv("ARCKFS_NET", net, 1);
    expect_exec_to_unlock_what_it_closes({without_preload, "write", "1", "print", "0"});
  }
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
