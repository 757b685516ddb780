// A call that waits lets handlers run, and gives EINTR only as promised, having changed nothing.
#include <pthread.h>
#include <sys/file.h>

#include <map>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

struct Waits : testing::Test {
  Waits() { Client(pool).create("f", "old"); }

  const TempPool pool;
  const std::string written = std::string(StuckWriter::kBytes, 'n');
};

TEST_F(Waits, AHandlerThatRestartsRunsAndTheCallGoesOn) {
  static const StuckWriter* stuck = nullptr;
  static int ticks = 0;
  StuckWriter writer(pool.path(), "f");
  stuck = &writer;
  in_child([&] {
    const Client client(pool);
    const Ticker ticker(10ms, SA_RESTART, [](int) {
      if (++ticks == 30) stuck->release();
    });
    EXPECT_EQ(client.read("f"), written);
  });
  writer.finish();
}

TEST_F(Waits, AnyOtherHandlerEndsTheCallWithNothingChanged) {
  const Client client(pool);
  const arck::File& root = client.root();
  const arck::File file = client.open("f");
  const struct stat before = file.stat().value();
  StuckWriter writer(pool.path(), "f");
  char byte = 'x';
  const std::map<std::string, std::function<int()>> calls{
      {"read", [&] { return file.pread(&byte, 1, 0).error(); }},
      {"write", [&] { return file.pwrite(&byte, 1, 8 * kKiB).error(); }},
      {"stat", [&] { return file.stat().error(); }},
      {"truncate", [&] { return file.truncate(1).error(); }},
      {"open", [&] { return root.open("f", O_RDWR | O_TRUNC).error(); }},
      {"chmod", [&] { return root.chmod("f", 0400).error(); }},
      {"link", [&] { return root.link("f", root, "g").error(); }},
      {"unlink", [&] { return root.unlink("f").error(); }},
  };
  for (const auto& [name, call] : calls) {
    const Ticker ticker(5ms, 0);
    EXPECT_EQ(error_name(error_of_wait(call)), "EINTR") << name;
  }
  writer.finish();
  EXPECT_EQ(contents(file), written);
  EXPECT_EQ(file.stat()->st_mode, before.st_mode);
  EXPECT_EQ(Client(pool).list("/"), client.list("/"));
  EXPECT_TRUE(client.exists("f"));
  EXPECT_FALSE(client.exists("g"));
}

// The signal comes long before the wait is old enough to end.
TEST_F(Waits, OneSignalIsEnough) {
  const Client client(pool);
  const arck::File file = client.open("f");
  StuckWriter writer(pool.path(), "f");
  const Event calling;
  Child waiter([&] {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    require(sigaction(SIGINT, &action, nullptr) == 0, "sigaction");
    calling.set();
    EXPECT_EQ(error_of_wait([&] { return file.stat().error(); }), EINTR);
  });
  calling.wait(waiter);
  wait_until([&] {
    return std::cmp_equal(client.pool().status()->waiting_for_pid, writer.pid()) &&
           is_asleep(waiter.pid());
  });
  ASSERT_EQ(kill(waiter.pid(), SIGINT), 0);
  waiter.join();
  writer.finish();
}

// The first thread has the descriptor's offset while it waits for the file.
TEST_F(Waits, AThreadThatWaitsBehindAnotherCanBeInterrupted) {
  const Client client(pool);
  const arck::File file = client.open("f");
  StuckWriter writer(pool.path(), "f");
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  std::jthread first([&] {
    pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
    EXPECT_EQ(arckfs_write(file.get(), "a", 1), 1);
  });
  wait_until([&] { return std::cmp_equal(client.pool().status()->waiting_for_pid, writer.pid()); });
  {
    const Ticker ticker(5ms, 0);
    EXPECT_EQ(error_of_wait([&] { return static_cast<int>(-arckfs_write(file.get(), "b", 1)); }),
              EINTR);
    EXPECT_EQ(
        error_of_wait([&] { return static_cast<int>(-arckfs_lseek(file.get(), 9, SEEK_SET)); }),
        EINTR);
  }
  writer.finish();
  first.join();
  EXPECT_EQ(arckfs_lseek(file.get(), 0, SEEK_CUR), 1);
  EXPECT_EQ(contents(file), "a" + written.substr(1));
}

TEST_F(Waits, HandOffsUnderAStormOfSignalsHappenOnceEach) {
  constexpr int kAppends = 200;
  const auto append = [&] {
    const Client client(pool);
    const arck::File log = client.open("f", O_WRONLY | O_APPEND);
    const Ticker ticker(in_kernel() ? 5000us : 200us, 0);
    for (int done = 0; done < kAppends; usleep(100)) {
      const int error = error_of_wait([&] { return log.write("x", 1).error(); });
      ASSERT_TRUE(error == 0 || error == EINTR) << error_name(error);
      done += error == 0 ? 1 : 0;
    }
  };
  Child rival(append);
  in_child(append);
  rival.join();
  EXPECT_EQ(Client(pool).read("f"), "old" + std::string(size_t{2} * kAppends, 'x'));
}

TEST_F(Waits, AStoppedVerifierDoesNotCarryOutWhatWasWithdrawn) {
  if (in_kernel()) GTEST_SKIP() << "the module waits for an upcall that has been made";
  const Client client(pool);
  EXPECT_EQ(client.read("f"), "old");
  const auto verifier = static_cast<pid_t>(client.pool().status()->daemon_pid);
  wait_until([&] { return is_asleep(verifier); });
  ASSERT_EQ(kill(verifier, SIGSTOP), 0);
  {
    const Ticker ticker(5ms, 0);
    const auto link = [&] { return client.root().link("f", client.root(), "g").error(); };
    EXPECT_EQ(error_of_wait(link), EINTR);
    EXPECT_EQ(error_of_wait(link), EINTR);
  }
  ASSERT_EQ(kill(verifier, SIGCONT), 0);
  EXPECT_EQ(client.stat("f").st_nlink, 1U);
  EXPECT_FALSE(Client(pool).exists("g"));
  EXPECT_OK(client.root().link("f", client.root(), "g"));
}

struct LockWaits : TwoClients {
  LockWaits() { held.flock(LOCK_EX).value(); }

  // The waiter has left, so the lock does not pass to it; and it can still make calls.
  void expect_no_waiter() const {
    ASSERT_OK(held.flock(LOCK_UN));
    EXPECT_OK(one.open("f").flock(LOCK_EX | LOCK_NB));
    EXPECT_OK(wanted.flock(LOCK_EX));
  }

  const arck::File held = one.create("f");
  const arck::File wanted = two.open("f");
};

TEST_F(LockWaits, OneThatGaveEintrIsNotGrantedLater) {
  {
    const Ticker ticker(5ms, 0);
    EXPECT_FAILS(wanted.flock(LOCK_EX), EINTR);
  }
  expect_no_waiter();
}

TEST_F(LockWaits, OneThatWasCancelledIsNotGrantedLater) {
  static std::atomic<pid_t> waiter_id = 0;
  const auto wait = [](void* file) -> void* {
    waiter_id = gettid();
    arckfs_flock(static_cast<arckfs_file*>(file), LOCK_EX);
    return nullptr;
  };
  pthread_t waiter{};
  ASSERT_EQ(pthread_create(&waiter, nullptr, wait, wanted.get()), 0);
  wait_until([] { return waiter_id != 0 && is_asleep(waiter_id); });
  void* result = nullptr;
  ASSERT_EQ(pthread_cancel(waiter) + pthread_join(waiter, &result), 0);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  expect_no_waiter();
}

TEST_F(LockWaits, OneGoesOnThroughHandlersThatRestart) {
  static std::atomic<int>* ticks = nullptr;
  const Shared<std::atomic<int>> count;
  ticks = &*count;
  Child waiter([&] {
    const Ticker ticker(5ms, SA_RESTART, [](int) { ++*ticks; });
    EXPECT_OK(wanted.flock(LOCK_EX));
  });
  wait_until([&] { return *count >= 30 || !waiter.running(); });
  EXPECT_TRUE(waiter.running());
  ASSERT_OK(held.flock(LOCK_UN));
  waiter.join();
}

}  // namespace
}  // namespace arckfs_test
