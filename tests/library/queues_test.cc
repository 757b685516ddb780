// The order in which the controller serves those who wait for locks, and what it does unasked.
#include <sys/file.h>

#include <list>

#include "tests/library/admin/scene.h"
#include "tests/support/pool_file.h"
#include "tests/support/seed.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

struct LockQueue : testing::Test {
  LockQueue() { Client(pool).create("f"); }

  void await_lock_waits(size_t count) const {
    wait_until([&] {
      size_t found = 0;
      const Json status = status_of(pool);
      for (const Json& wait : status["waits"]) found += wait["for"] == "lock" ? 1 : 0;
      return found == count;
    });
  }

  void join_all() {
    for (Child& waiter : waiters) waiter.join();
  }

  const TempPool pool;
  std::list<Child> waiters;
};

struct EachLockQueue : LockQueue, testing::WithParamInterface<int> {
  static constexpr int kFlock = 0;

  static int lock(const arck::File& file, int16_t type) {
    if (GetParam() != kFlock) return file.lock(GetParam(), range(type)).error();
    return file.flock(type == F_WRLCK ? LOCK_EX : type == F_RDLCK ? LOCK_SH : LOCK_UN).error();
  }
};

INSTANTIATE_TEST_SUITE_P(, EachLockQueue,
                         testing::Values(EachLockQueue::kFlock, F_SETLKW, F_OFD_SETLKW),
                         named({"Flock", "OfAProcess", "OfAnOpenFile"}));

// They attach in one order and ask in another, so no table's order is that of their arrival.
TEST_P(EachLockQueue, IsServedInOrderOfArrival) {
  constexpr size_t kWaiters = 6;
  Random random(test_seed());
  const Shared<std::atomic<size_t>> served;
  const Shared<std::atomic<size_t>> called;
  std::vector<size_t> places;
  for (size_t place = 0; place < kWaiters; ++place) {
    places.insert(places.begin() + static_cast<ptrdiff_t>(random.below(place + 1)), place);
  }
  for (const size_t place : places) {
    const Event opened;
    opened.wait(waiters.emplace_back([&] {
      const Client client(pool);
      const arck::File file = client.open("f");
      opened.set();
      wait_until([&] { return *called > place; });
      ASSERT_EQ(lock(file, F_WRLCK), 0);
      EXPECT_EQ((*served)++, place);
    }));
  }
  const Client holder(pool);
  const arck::File file = holder.open("f");
  ASSERT_EQ(lock(file, F_WRLCK), 0);
  while (*called < kWaiters) {
    ++*called;
    await_lock_waits(*called);
  }
  EXPECT_EQ(*served, 0U);
  ASSERT_EQ(lock(file, F_UNLCK), 0);
  join_all();
  EXPECT_EQ(*served, kWaiters);
}

TEST_P(EachLockQueue, DoesNotHoldUpARequestThatConflictsWithNoHeldLock) {
  const Event asked;
  const Event granted;
  waiters.emplace_back([&] {
    asked.wait();
    const Client client(pool);
    ASSERT_EQ(lock(client.open("f"), F_WRLCK), 0);
    granted.set();
  });
  const Client first(pool);
  const Client second(pool);
  const std::array files{first.open("f"), second.open("f")};
  ASSERT_EQ(lock(files[0], F_RDLCK), 0);
  asked.set();
  await_lock_waits(1);
  {
    const Ticker watchdog(std::chrono::seconds(60), 0);
    ASSERT_EQ(lock(files[1], F_RDLCK), 0);
  }
  for (const arck::File& file : files) {
    await_lock_waits(1);
    EXPECT_FALSE(granted.is_set());
    ASSERT_EQ(lock(file, F_UNLCK), 0);
  }
  join_all();
}

// Each has one byte, and waits for the next one's. The last to ask would close the ring.
TEST_F(LockQueue, ARingOfFortyProcessesIsADeadlock) {
  constexpr int kProcesses = 40;
  const Shared<std::atomic<int>> holders;
  const Event all_wait;
  for (int own = 0; own < kProcesses; ++own) {
    waiters.emplace_back([&] {
      const Client client(pool);
      const arck::File file = client.open("f");
      ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK, own, 1)));
      ++*holders;
      wait_until([&] { return *holders == kProcesses; });
      const bool is_last = own == kProcesses - 1;
      if (is_last) all_wait.wait();
      const Ticker watchdog(std::chrono::seconds(is_last ? 60 : 0), 0);
      EXPECT_FAILS(file.lock(F_SETLKW, range(F_WRLCK, (own + 1) % kProcesses, 1)),
                   is_last ? EDEADLK : 0);
    });
  }
  await_lock_waits(kProcesses - 1);
  all_wait.set();
  join_all();
}

// Any request could be what frees it, so the test reads the pool's file instead.
TEST(RemovedFile, IsFreedAfterItsCloseWithNoFurtherRequest) {
  if (on_device()) GTEST_SKIP() << "reads the pool as a file";
  const TempPool pool;
  const PoolFile tables(pool);
  const Client holder(pool);
  const Client remover(pool);
  const std::string data = pattern(1, kMiB);
  remover.create("f", data);
  std::optional<arck::File> file = holder.open("f", O_RDONLY);
  const auto inode = static_cast<uint32_t>(file->stat()->st_ino);
  ASSERT_OK(remover.root().unlink("f"));
  ASSERT_OK(remover.root().commit());
  EXPECT_GT(free_bytes(remover), 0);  // which has the controller free all that it may
  EXPECT_EQ(contents(*file), data);
  ASSERT_EQ(tables.owner_of(inode).role, ARCKFS_INODE);

  file.reset();
  wait_until([&] { return tables.owner_of(inode).role == ARCKFS_FREE; });
  EXPECT_EQ(tables.owner_of(inode).owner, 0U);
}

}  // namespace
}  // namespace arckfs_test
