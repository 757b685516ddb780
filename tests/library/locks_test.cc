// Advisory locks between clients and processes: waiting, interruption, death and closing.
#include <arckfs/process.h>
#include <sys/file.h>
#include <sys/time.h>

#include <csignal>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

enum class Kind { kProcess, kOpenFile, kFlock };

struct EachLock : TwoClients, testing::WithParamInterface<Kind> {
  static int take(const arck::File& file, int16_t type, bool wait) {
    if (GetParam() == Kind::kFlock) {
      const int sharing = type == F_RDLCK ? LOCK_SH : LOCK_EX;
      return file.flock((type == F_UNLCK ? LOCK_UN : sharing) | (wait ? 0 : LOCK_NB)).error();
    }
    if (GetParam() == Kind::kProcess)
      return file.lock(wait ? F_SETLKW : F_SETLK, range(type)).error();
    return file.lock(wait ? F_OFD_SETLKW : F_OFD_SETLK, range(type)).error();
  }
  static int try_for(const arck::File& file, int16_t type) { return take(file, type, false); }
  static int wait_for(const arck::File& file, int16_t type) { return take(file, type, true); }

  arck::File mine = one.create("f");
};

INSTANTIATE_TEST_SUITE_P(Locks, EachLock,
                         testing::Values(Kind::kProcess, Kind::kOpenFile, Kind::kFlock),
                         named({"Process", "OpenFile", "Flock"}));

TEST_P(EachLock, AdmitsManyReadersOrOneWriter) {
  ASSERT_EQ(try_for(mine, F_RDLCK), 0);
  const arck::File theirs = two.open("f");
  EXPECT_EQ(try_for(theirs, F_WRLCK), EAGAIN);
  EXPECT_EQ(try_for(theirs, F_RDLCK), 0);
  ASSERT_EQ(try_for(mine, F_UNLCK), 0);
  EXPECT_EQ(try_for(theirs, F_WRLCK), 0);
  EXPECT_EQ(try_for(mine, F_RDLCK), EAGAIN);
  write_at(mine, 0, "a lock is only advice");
}

using LockHolder = TwoClients;

TEST_F(LockHolder, IsNamedHoweverOftenItHasClosedTheFile) {
  const arck::File theirs = two.create("f");
  for (int turn = 0; turn < 3; ++turn) {
    const arck::File mine = one.open("f");
    ASSERT_OK(mine.lock(F_SETLK, range(F_WRLCK)));
    struct flock found = range(F_WRLCK);
    ASSERT_EQ(arckfs_lock(theirs.get(), F_GETLK, &found), 0);
    EXPECT_EQ(found.l_pid, getpid());
  }
}

TEST_P(EachLock, MakesAWaiterWaitForItsRelease) {
  ASSERT_EQ(try_for(mine, F_WRLCK), 0);
  const Event refused;
  Child waiter([&] {
    const arck::File theirs = two.open("f");
    ASSERT_EQ(try_for(theirs, F_WRLCK), EAGAIN);
    refused.set();
    ASSERT_EQ(wait_for(theirs, F_WRLCK), 0);
    EXPECT_EQ(contents(theirs), "finished");
  });
  refused.wait(waiter);
  usleep(20'000);  // lets it fall asleep; the test holds either way
  write_at(mine, 0, "finished");
  ASSERT_EQ(try_for(mine, F_UNLCK), 0);
  waiter.join();
}

TEST_P(EachLock, PassesToAWaiterWhenItsHolderIsKilled) {
  const Event locked;
  Child holder([&] {
    const arck::File theirs = two.open("f");
    ASSERT_EQ(try_for(theirs, F_WRLCK), 0);
    locked.set();
    pause();
  });
  locked.wait(holder);
  EXPECT_EQ(try_for(mine, F_RDLCK), EAGAIN);
  Child waiter([&] { EXPECT_EQ(wait_for(two.open("f"), F_WRLCK), 0); });
  usleep(20'000);
  holder.kill();
  waiter.join();
  EXPECT_EQ(try_for(mine, F_WRLCK), 0);
}

TEST_P(EachLock, EndsAWaitWhenASignalHandlerRuns) {
  ASSERT_EQ(try_for(mine, F_WRLCK), 0);
  in_child([&] {
    const arck::File theirs = two.open("f");
    struct sigaction action {};
    action.sa_handler = [](int) {};
    const itimerval often{{0, 5000}, {0, 5000}};
    require(sigaction(SIGALRM, &action, nullptr) == 0, "sigaction");
    require(setitimer(ITIMER_REAL, &often, nullptr) == 0, "setitimer");
    EXPECT_EQ(wait_for(theirs, F_WRLCK), EINTR);
    EXPECT_EQ(contents(theirs), "");
  });
}

TEST_P(EachLock, StaysWithTheFileThroughRenameAndHandOff) {
  ASSERT_EQ(try_for(mine, F_WRLCK), 0);
  ASSERT_OK(two.root().rename("f", two.root(), "g"));
  const arck::File theirs = two.create("g", "text");
  EXPECT_EQ(try_for(two.create("f"), F_WRLCK), 0);
  EXPECT_EQ(try_for(theirs, F_WRLCK), EAGAIN);
  ASSERT_OK(mine.close());
  EXPECT_EQ(try_for(theirs, F_WRLCK), 0);
}

TEST_P(EachLock, EndsWithADetach) {
  {
    const Client passing(pool);
    arck::File theirs = passing.open("f");
    ASSERT_EQ(try_for(theirs, F_WRLCK), 0);
    (void)theirs.release();
  }
  EXPECT_EQ(try_for(mine, F_WRLCK), 0);
}

using Locks = TwoClients;

TEST_F(Locks, AQueryNamesTheRangeAndItsProcess) {
  const arck::File file = one.create("f");
  const Event locked;
  Child holder([&] {
    ASSERT_OK(file.lseek(4));
    struct flock from_offset = range(F_WRLCK, 6, 30);
    from_offset.l_whence = SEEK_CUR;
    ASSERT_OK(file.lock(F_SETLK, from_offset));
    ASSERT_OK(file.lock(F_SETLK, range(F_UNLCK, 20, 5)));
    locked.set();
    pause();
  });
  locked.wait(holder);
  const struct flock found = file.lock(F_GETLK, range(F_RDLCK, 0, 22)).value();
  EXPECT_EQ(std::tuple(found.l_type, found.l_start, found.l_len, found.l_pid),
            std::tuple(F_WRLCK, 10, 10, holder.pid()));
  EXPECT_EQ(file.lock(F_GETLK, range(F_WRLCK, 20, 5))->l_type, F_UNLCK);
}

TEST_F(Locks, ThoseOfAProcessEndWithAnyCloseOrOnRequest) {
  const arck::File file = one.create("f");
  const arck::File rival = two.open("f");
  ASSERT_OK(file.lock(F_OFD_SETLK, range(F_WRLCK, 1, 1)));

  ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK, 0, 1)));
  ASSERT_OK(one.open("f").close());
  EXPECT_EQ(rival.lock(F_GETLK, range(F_WRLCK, 0, 1))->l_type, F_UNLCK);

  ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK, 0, 1)));
  EXPECT_EQ(arckfs_drop_locks(file.get()), 0);
  EXPECT_EQ(rival.lock(F_GETLK, range(F_WRLCK, 0, 1))->l_type, F_UNLCK);
  EXPECT_EQ(rival.lock(F_GETLK, range(F_WRLCK, 1, 1))->l_type, F_WRLCK);
}

TEST_F(Locks, OneOfTwoProcessesThatWaitForEachOtherIsTold) {
  const std::array files{one.create("a"), one.create("b"), two.open("b"), two.open("a")};
  ASSERT_OK(files[0].lock(F_SETLK, range(F_WRLCK)));
  ASSERT_OK(files[2].lock(F_SETLK, range(F_WRLCK)));
  std::array<int, 2> errors{};
  const auto wait = [&](size_t side) {
    errors[side] = files[2 * side + 1].lock(F_SETLKW, range(F_WRLCK)).error();
    EXPECT_OK(files[2 * side].lock(F_SETLK, range(F_UNLCK)));
  };
  std::jthread other(wait, 1);
  wait(0);
  other.join();
  EXPECT_EQ(std::ranges::min(errors), 0);
  EXPECT_EQ(std::ranges::max(errors), EDEADLK);
}

// More files than lock logs, and more changes than one holds.
TEST_F(Locks, ThoseTakenAloneAreAllSeenByTheNextToLook) {
  constexpr int kBytes = 16;
  Random random(test_seed());
  std::array<arck::File, 6> files;
  for (size_t i = 0; i < files.size(); ++i) files[i] = one.create(std::to_string(i));
  std::vector held(files.size(), std::vector<int16_t>(kBytes, F_UNLCK));
  for (int round = 0; round < 40; ++round) {
    const size_t among = random.between(1, files.size());
    for (uint64_t left = random.below(100); left != 0; --left) {
      const size_t which = random.below(among);
      const auto type = random.pick(std::vector<int16_t>{F_RDLCK, F_WRLCK, F_UNLCK});
      const auto first = static_cast<off_t>(random.below(kBytes));
      const auto bytes = static_cast<off_t>(random.between(1, kBytes - first));
      ASSERT_OK(files[which].lock(F_SETLK, range(type, first, bytes)));
      std::fill_n(held[which].begin() + first, bytes, type);
    }
    if (round % 10 == 9 && !on_device()) {
      ASSERT_EQ(kill(static_cast<pid_t>(one.pool().status()->daemon_pid), SIGKILL), 0);
    }
    const size_t which = random.below(among);
    const arck::File theirs = two.open(std::to_string(which));
    for (off_t at = 0; at < kBytes; ++at) {
      ASSERT_EQ(theirs.lock(F_GETLK, range(F_WRLCK, at, 1))->l_type, held[which][at]);
    }
  }
}

TEST_F(Locks, ALoneProcessThatRepeatsItselfMakesNoRequest) {
  if (on_device()) GTEST_SKIP() << "the module answers with no verifier";
  const auto verifier = static_cast<pid_t>(one.pool().status()->daemon_pid);
  in_child([&] {
    const arck::File file = one.create("f");
    ASSERT_OK(file.lock(F_SETLK, range(F_RDLCK)));
    ASSERT_EQ(kill(verifier, SIGSTOP), 0);
    alarm(60);
    for (off_t turn = 0; turn < 1000; ++turn) {
      ASSERT_OK(file.lock(F_SETLK, range(turn % 3 == 0 ? F_UNLCK : F_WRLCK, turn % 7, 2)));
    }
  });
  ASSERT_EQ(kill(verifier, SIGCONT), 0);
}

TEST_F(Locks, TwoThatRaceForOneNeverBothHaveIt) {
  one.create("f").commit().value();
  const Shared<std::atomic<int>> inside;
  const auto race = [&] {
    const arck::File file = one.open("f");
    for (int left = on_device() ? 200 : 20'000; left != 0; --left) {
      if (!file.lock(F_SETLK, range(F_WRLCK))) continue;
      ASSERT_EQ(++*inside, 1);
      if (left % 16 == 0) sched_yield();
      ASSERT_EQ(--*inside, 0);
      ASSERT_OK(file.lock(F_SETLK, range(F_UNLCK)));
    }
  };
  Child rival(race);
  race();
  rival.join();
}

TEST_F(Locks, ManySeparateRangesAreKept) {
  constexpr off_t kRanges = 200;
  const arck::File file = one.create("f");
  for (off_t i = 0; i < kRanges; ++i) ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK, 2 * i, 1)));
  const arck::File rival = two.open("f");
  for (off_t at = 0; at < 2 * kRanges; ++at) {
    EXPECT_FAILS(rival.lock(F_SETLK, range(F_WRLCK, at, 1)), at % 2 == 0 ? EAGAIN : 0);
  }
}

}  // namespace
}  // namespace arckfs_test
