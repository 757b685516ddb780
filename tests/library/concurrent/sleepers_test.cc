// How threads wait for a lock, with a kernel that the test can watch and meddle with.
#include "libfs/base/sleepers.h"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <random>
#include <thread>

#include "tests/support/child.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using arckfs_internal::libfs::call_through_libc;

struct Meddling {
  std::atomic<int> sleeps = 0;
  std::atomic<int> untimed_sleeps = 0;
  std::atomic<bool> loses_wakes = false;
  std::atomic<bool> has_no_futex = false;
  std::atomic<bool> delays_woken = false;  // and makes every sleep last until it is woken
  std::atomic<int> delayed = 0;
};
Meddling* meddling = nullptr;

long meddle(long number, const long* arguments) {
  if (meddling->has_no_futex) return -EFAULT;
  if ((arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAKE) {
    return meddling->loses_wakes ? 0 : call_through_libc(number, arguments);
  }
  ++meddling->sleeps;
  if (arguments[3] == 0) ++meddling->untimed_sleeps;
  if (!meddling->delays_woken) return call_through_libc(number, arguments);
  // As if it had slept at once, and been woken by the next release, but not yet been run.
  ++meddling->delayed;
  wait_until([] { return !meddling->delays_woken; });
  return 0;
}

struct Sleeping : testing::Test {
  Sleeping() { meddling = &kernel; }

  std::jthread visitor() {
    return std::jthread([this] {
      lock.take();
      ++visits;
      lock.release();
    });
  }
  // With the lock held: starts a thread, and takes the lock from under it as it wakes.
  std::jthread heir() {
    kernel.delays_woken = true;
    std::jthread thread = visitor();
    wait_until([&] { return kernel.delayed == 1; });
    lock.release();
    lock.take();
    kernel.delays_woken = false;
    wait_until([&] { return kernel.sleeps >= 2; });
    return thread;
  }
  void crowd(int threads, uint64_t holds) {
    const uint64_t first_seed = test_seed();
    {
      std::vector<std::jthread> all;
      all.reserve(threads);
      for (int i = 0; i < threads; ++i) {
        all.emplace_back([&, i] {
          std::mt19937_64 random(first_seed + i);
          for (uint64_t hold = 0; hold < holds; ++hold) {
            lock.take();
            const uint64_t before = visits;
            if (random() % 64 == 0) sched_yield();
            visits = before + 1;
            lock.release();
          }
        });
      }
    }
    EXPECT_EQ(visits, threads * holds);
  }

  Meddling kernel;
  arckfs_internal::libfs::SleepingLock<meddle> lock;
  uint64_t visits = 0;  // guarded by the lock
};

TEST_F(Sleeping, ACrowdHoldsItOneAtATime) { crowd(100, scaled(200, 20'000)); }

// As in a trust group under the module.
TEST_F(Sleeping, WithNoFutexTheyPoll) {
  kernel.has_no_futex = true;
  crowd(16, scaled(200, 5000));
}

TEST_F(Sleeping, AllButTheFirstSleepUntilTheyAreWoken) {
  constexpr int kThreads = 50;
  lock.take();
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) thread = visitor();
    wait_until([&] { return kernel.untimed_sleeps >= kThreads - 1; });
    lock.release();
  }
  EXPECT_EQ(visits, kThreads);
}

TEST_F(Sleeping, AReleaseMayMissTheFirstSleeper) {
  lock.take();
  kernel.delays_woken = kernel.loses_wakes = true;
  std::jthread thread = visitor();
  wait_until([&] { return kernel.delayed == 1; });
  EXPECT_EQ(kernel.untimed_sleeps, 0);
  kernel.delays_woken = false;
  lock.release();
  thread.join();
  EXPECT_EQ(visits, 1);
}

TEST_F(Sleeping, OneThatWasPassedOverGoesBeforeNewcomers) {
  lock.take();
  const std::jthread thread = heir();
  // The heir hears of nothing, so a newcomer that did not defer to it would not sleep.
  kernel.loses_wakes = true;
  const int sleeps = kernel.sleeps;
  lock.release();
  lock.take();
  EXPECT_TRUE(visits == 1 || kernel.sleeps > sleeps);
  kernel.loses_wakes = false;
  lock.release();
}

TEST_F(Sleeping, AnHeirThatAForkLeftBehindKeepsNobodyOut) {
  lock.take();
  const std::jthread thread = heir();
  in_child([&] {
    lock.release();
    lock.take();
    lock.release();
    EXPECT_FALSE(lock.has_sleepers());
  });
  lock.release();
}

TEST_F(Sleeping, AChildForgetsThoseWhoWaitedInItsParent) {
  lock.take();
  const std::jthread thread = heir();
  in_child([&] {
    lock.forget_sleepers();
    lock.release();
    const int sleeps = kernel.sleeps;
    lock.take();
    EXPECT_EQ(kernel.sleeps, sleeps);
  });
  lock.release();
}

}  // namespace
}  // namespace arckfs_test
