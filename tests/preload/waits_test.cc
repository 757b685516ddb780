// Under `arckfs run`, handlers run while a call waits, and Ctrl-Z never stops a program in a
// change.
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csetjmp>
#include <map>
#include <thread>

#include "tests/preload/harness.h"
#include "tests/support/seed.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// An open file, and a process that is stuck in a write to it.
struct HeldUp {
  const int file = create("f", "old");
  StuckWriter writer{variable("ARCKFS_POOL"), "f"};
};

PRELOADED_TEST(Waits, AHandlerThatRestartsMayUseThePoolAndTheCallGoesOn) {
  static HeldUp scene;
  static const int log = create("log");
  const Ticker ticker(10ms, SA_RESTART, [](int) {
    if (write(log, "t", 1) == 1 && lseek(log, 0, SEEK_CUR) == 10) scene.writer.release();
  });
  EXPECT_EQ(pwrite(scene.file, "x", 1, 1), 1);
  scene.writer.finish();
  EXPECT_EQ(contents_of("f").substr(0, 3), "nxn");
}

PRELOADED_TEST(Waits, AnyOtherHandlerEndsTheCallWithNothingChanged) {
  HeldUp scene;
  const int file = scene.file;
  char byte = 'x';
  struct stat status {};
  const std::map<std::string, std::function<long()>> calls{
      {"read", [&] { return read(file, &byte, 1); }},
      {"write", [&] { return write(file, &byte, 1); }},
      {"stat", [&] { return stat("f", &status); }},
      {"truncate", [&] { return truncate("f", 1); }},
      {"open", [&] { return open("f", O_RDWR | O_TRUNC); }},
      {"chmod", [&] { return fchmod(file, 0400); }},
      {"link", [&] { return link("f", "g"); }},
      {"unlink", [&] { return unlink("f"); }},
  };
  for (const auto& [name, call] : calls) {
    const Ticker ticker(5ms, 0);
    const auto error = [&call = call] { return call() < 0 ? errno : 0; };
    EXPECT_EQ(error_name(error_of_wait(error)), "EINTR") << name;
  }
  scene.writer.finish();
  EXPECT_EQ(contents_of("f"), std::string(StuckWriter::kBytes, 'n'));
  EXPECT_EQ(lseek(file, 0, SEEK_CUR), 3);
  EXPECT_WORKS(stat("f", &status));
  EXPECT_EQ(status.st_mode & ALLPERMS, 0644U);
  EXPECT_EQ(status.st_nlink, 1U);
}

PRELOADED_TEST(Waits, AHandlerMayJumpOutOfOne) {
  static sigjmp_buf out;
  const int held = create("locked");
  const int wanted = open("locked", O_RDWR);
  EXPECT_WORKS(flock(held, LOCK_EX));
  HeldUp scene;
  const std::array<std::function<long()>, 2> calls{[&] { return write(scene.file, "x", 1); },
                                                   [&] { return flock(wanted, LOCK_EX); }};
  for (const auto& call : calls) {
    const Ticker ticker(200ms, SA_RESTART, [](int) { siglongjmp(out, 1); });
    if (sigsetjmp(out, 1) == 0) ADD_FAILURE() << "it returned " << call();
  }
  scene.writer.finish();
  EXPECT_EQ(contents_of("f"), std::string(StuckWriter::kBytes, 'n'));
  EXPECT_WORKS(flock(held, LOCK_UN));
  EXPECT_WORKS(flock(open("locked", O_RDWR), LOCK_EX | LOCK_NB));
}

// They are more than the calls that one client can have running.
PRELOADED_TEST(Waits, ThreadsThatWaitLeaveRoomForOtherCalls) {
  constexpr size_t kEach = 300;
  const int held = create("locked");
  EXPECT_WORKS(flock(held, LOCK_EX));
  HeldUp scene;
  std::vector<std::atomic<pid_t>> ids(2 * kEach);
  std::vector<std::jthread> waiters;
  for (std::atomic<pid_t>& id : ids) {
    waiters.emplace_back([&, locks = waiters.size() < kEach] {
      const int wanted = open("locked", O_RDWR);
      char byte = 0;
      id = gettid();
      EXPECT_WORKS(locks ? flock(wanted, LOCK_SH) : pread(scene.file, &byte, 1, 0));
      EXPECT_EQ(byte, locks ? 0 : 'n');
    });
    wait_until([&] { return id != 0 && is_asleep(id); });
  }
  create("other", "text");
  EXPECT_EQ(contents_of("other"), "text");
  scene.writer.finish();
  EXPECT_WORKS(flock(held, LOCK_UN));
}

// A child in a process group of its own, since an orphaned group ignores Ctrl-Z.
class Job {
 public:
  explicit Job(const std::function<void()>& body)
      : process([&] {
          require(setpgid(0, 0) == 0, "setpgid");
          body();
        }) {}

  void suspend() const {
    siginfo_t change{};
    ASSERT_EQ(kill(process.pid(), SIGTSTP), 0);
    ASSERT_EQ(waitid(P_PID, process.pid(), &change, WSTOPPED | WEXITED), 0);
    ASSERT_EQ(change.si_code, CLD_STOPPED);
    ASSERT_EQ(change.si_status, SIGTSTP);
  }

  Child process;
};

void suspend_writers(size_t threads) {
  Random random(test_seed());
  const int file = create("f");
  const Shared<std::atomic<uint64_t>> writes;
  const Event done;
  Job job([&] {
    const auto keep_writing = [&] {
      const std::string block = pattern(1, 64 * kKiB);
      for (; !done.is_set(); ++*writes) {
        ASSERT_EQ(pwrite(file, block.data(), block.size(), 0), std::ssize(block));
      }
    };
    std::vector<std::jthread> others;
    while (others.size() + 1 < threads) others.emplace_back(keep_writing);
    keep_writing();
  });
  // A call that waited for the stopped job would never end, so a signal makes it fail.
  const Ticker watchdog(60s, 0);
  for (uint64_t stop = 0; stop < scaled(30, 1000) && !testing::Test::HasFailure(); ++stop) {
    wait_until([&, before = writes->load()] { return *writes > before + threads; });
    usleep(random.below(1000));
    job.suspend();
    EXPECT_EQ(pwrite(file, "x", 1, 0), 1);
    job.process.resume();
  }
  done.set();
  job.process.join();
}

PRELOADED_TEST(CtrlZ, StopsAWriterBetweenItsCalls) { suspend_writers(1); }
PRELOADED_TEST(CtrlZ, StopsEveryThreadBetweenItsChanges) { suspend_writers(3); }

// The calls give no EINTR, since the program has no handler.
PRELOADED_TEST(CtrlZ, StopsAProgramThatWaitsOrSleepsAndThatThenGoesOn) {
  HeldUp scene;
  std::array<int, 2> ends{};
  EXPECT_WORKS(pipe(ends.data()));
  const Shared<std::atomic<int>> step;
  Job job([&] {
    struct sigaction action {};
    EXPECT_WORKS(sigaction(SIGTSTP, nullptr, &action));
    EXPECT_EQ(action.sa_handler, SIG_DFL);
    char byte = 0;
    pollfd input{ends[0], POLLIN, 0};
    const timespec a_while{0, 300'000'000};
    *step = 1;
    EXPECT_EQ(pread(scene.file, &byte, 1, 0), 1);
    *step = 2;
    EXPECT_EQ(poll(&input, 1, -1), 1);
    *step = 3;
    while (*step != 4) EXPECT_WORKS(nanosleep(&a_while, nullptr));
  });
  const auto suspend_in = [&](int sleep) {
    wait_until([&] { return *step == sleep && is_asleep(job.process.pid()); });
    job.suspend();
    job.process.resume();
  };
  suspend_in(1);
  scene.writer.finish();
  suspend_in(2);
  put(ends[1], "x");
  suspend_in(3);
  *step = 4;
  job.process.join();
}

}  // namespace
}  // namespace arckfs_test
