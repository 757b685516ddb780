// A forked child is a new client that shares its parent's open files.
#include <arckfs/process.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

using Fork = TwoClients;

TEST_F(Fork, OffsetsAreShared) {
  const arck::File file = one.create("f");
  write_next(file, "A");
  in_child([&] {
    write_next(file, "B");
    in_child([&] { write_next(file, "C"); });
  });
  write_next(file, "D");
  EXPECT_EQ(two.read("f"), "ABCD");
}

TEST_F(Fork, NeedsNoFreeDescriptor) {
  in_child([&] {
    const arck::File file = one.create("f");
    write_next(file, "A");
    const rlimit few{32, 32};
    require(setrlimit(RLIMIT_NOFILE, &few) == 0, "setrlimit");
    while (dup(STDERR_FILENO) >= 0) {
    }
    in_child([&] {
      write_next(file, "B");
      in_child([&] { write_next(file, "C"); });
      EXPECT_LT(dup(STDERR_FILENO), 0);
      for (int fd = 0; fd < 32; ++fd) EXPECT_GE(fcntl(fd, F_GETFD), 0) << fd;
    });
  });
  EXPECT_EQ(two.read("f"), "ABC");
}

TEST_F(Fork, FlagsAreShared) {
  const arck::File file = one.create("f", "A");
  in_child([&] { ASSERT_OK(file.set_flags(O_APPEND)); });
  write_next(file, "B");
  EXPECT_EQ(two.read("f"), "AB");
}

TEST_F(Fork, WritesAtASharedOffsetNeverOverlap) {
  constexpr int kWrites = 2000;
  const arck::File file = one.create("f");
  const auto write_many = [&](std::string_view text) {
    for (int i = 0; i < kWrites; ++i) write_next(file, text);
  };
  Child child([&] { write_many("ccc"); });
  write_many("ppp");
  child.join();
  const std::string text = two.read("f");
  EXPECT_EQ(std::ranges::count(text, 'c'), 3 * kWrites);
  EXPECT_EQ(std::ranges::count(text, 'p'), 3 * kWrites);
}

TEST_F(Fork, BothSidesCreateAtOnce) {
  constexpr int kFiles = 1000;
  one.create("first", "so that the parent holds free pages");
  const auto create_many = [&](const std::string& side) {
    for (int i = 0; i < kFiles; ++i) one.create(side + std::to_string(i), side + std::to_string(i));
  };
  Child child([&] { create_many("child"); });
  create_many("parent");
  child.join();
  ASSERT_OK(two.root().unlink("first"));
  const Names names = two.list("/");
  EXPECT_EQ(names.size(), 2U * kFiles);
  for (const std::string& name : names) ASSERT_EQ(two.read(name), name);
}

TEST_F(Fork, AFileWithNoNameIsSharedToo) {
  arck::File file = one.create("f", "parent");
  ASSERT_OK(one.root().unlink("f"));
  in_child([&] { write_at(file, 6, ", child"); });
  const Event closed;
  Child heir([&] {
    closed.wait();
    EXPECT_EQ(contents(file), "parent, child");
  });
  ASSERT_OK(file.close());
  one.create("other", pattern(1, kMiB));
  closed.set();
  heir.join();
}

TEST_F(Fork, AChildThatDetachesLeavesItsParentAttached) {
  std::optional<Client> client(pool);
  client->create("f", "text");
  in_child([&] { client.reset(); });
  client->create("g", client->read("f"));
  EXPECT_EQ(two.read("g"), "text");
}

TEST_F(Fork, AChildInheritsTheLocksOfOpenFilesButNotOfTheProcess) {
  arck::File file = one.create("f");
  ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK, 0, 1)));
  ASSERT_OK(file.lock(F_OFD_SETLK, range(F_WRLCK, 1, 1)));
  ASSERT_OK(file.flock(LOCK_EX));
  const Event checked;
  Child child([&] {
    EXPECT_FAILS(file.lock(F_SETLK, range(F_WRLCK, 0, 1)), EAGAIN);
    EXPECT_OK(file.lock(F_OFD_SETLK, range(F_WRLCK, 1, 1)));
    EXPECT_OK(file.flock(LOCK_EX | LOCK_NB));
    ASSERT_FALSE(HasFailure());
    checked.set();
    pause();
  });
  checked.wait(child);
  ASSERT_OK(file.close());

  const arck::File rival = two.open("f");
  EXPECT_OK(rival.lock(F_SETLK, range(F_WRLCK, 0, 1)));
  EXPECT_FAILS(rival.lock(F_SETLK, range(F_WRLCK, 1, 1)), EAGAIN);
  EXPECT_FAILS(rival.flock(LOCK_EX | LOCK_NB), EWOULDBLOCK);
  child.kill();
  EXPECT_OK(rival.lock(F_SETLK, range(F_WRLCK, 1, 1)));
  EXPECT_OK(rival.flock(LOCK_EX | LOCK_NB));
}

TEST_F(Fork, TheCallerMayBracketItItself) {
  const Client manual(pool, ARCKFS_MANUAL_FORK);
  const arck::File file = manual.create("f");
  arckfs_fork_begin(manual.pool().get());
  Child child([&] {
    arckfs_fork_end(manual.pool().get(), 1);
    write_next(file, "child");
  });
  arckfs_fork_end(manual.pool().get(), 0);
  child.join();

  // As after a fork that failed.
  arckfs_fork_begin(manual.pool().get());
  arckfs_fork_end(manual.pool().get(), 0);
  write_next(file, ", parent");
  EXPECT_EQ(two.read("f"), "child, parent");
}

}  // namespace
}  // namespace arckfs_test
