// Tickets carry open files and locks to another client, for as long as their descriptor is open.
#include <arckfs/process.h>
#include <sys/file.h>

#include <csignal>
#include <filesystem>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

// A ticket for one file and its descriptor.
class Exported {
 public:
  Exported(const Client& client, arckfs_file* file)
      : keeper_(arckfs_ticket_export(client.pool().get(), &file, 1, &ticket_)) {
    arck::Result<void>(keeper_).value();
  }
  ~Exported() { close(keeper_); }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;

  const arckfs_ticket& ticket() const { return ticket_; }
  int keeper() const { return keeper_; }

 private:
  arckfs_ticket ticket_{};
  int keeper_;
};

arck::Result<arck::File> redeem(const Client& client, const arckfs_ticket& ticket) {
  arckfs_file* file = nullptr;
  const int returned = arckfs_ticket_import(client.pool().get(), &ticket, &file);
  return {returned, arck::File(file)};
}

using Tickets = TwoClients;

TEST_F(Tickets, CarryTheOffsetAndTheFlags) {
  one.create("f", "abcd");
  const arck::File file = one.open("f", O_WRONLY);
  write_next(file, "1");
  const Exported exported(one, file.get());
  EXPECT_EQ(fcntl(exported.keeper(), F_GETFD), FD_CLOEXEC);

  const arck::File twin = redeem(two, exported.ticket()).value();
  EXPECT_EQ(twin.flags().value() & O_ACCMODE, O_WRONLY);
  write_next(twin, "2");
  write_next(file, "3");
  EXPECT_EQ(two.read("f"), "123d");
}

TEST_F(Tickets, ComeSeveralAtOnce) {
  one.mkdir("d");
  const arck::File dir = one.open("d", O_PATH);
  const arck::File file = one.create("d/f", "text");
  const std::array files{dir.get(), file.get()};
  std::array<arckfs_ticket, 2> tickets{};
  const int keeper =
      arckfs_ticket_export(one.pool().get(), files.data(), files.size(), tickets.data());
  ASSERT_GE(keeper, 0);
  EXPECT_EQ(names_in(redeem(two, tickets[0]).value()), Names{"f"});
  EXPECT_EQ(contents(redeem(two, tickets[1]).value()), "text");
  close(keeper);
}

TEST_F(Tickets, KeepAFileAndItsLockAfterTheNameAndTheExporterAreGone) {
  std::optional<Exported> exported;
  arck::File rival;
  {
    const Client exporter(pool);
    const arck::File file = exporter.create("f", "text");
    ASSERT_OK(file.flock(LOCK_EX));
    rival = one.open("f");
    ASSERT_OK(exporter.root().unlink("f"));
    exported.emplace(exporter, file.get());
  }
  EXPECT_FAILS(rival.flock(LOCK_EX | LOCK_NB), EWOULDBLOCK);
  ASSERT_OK(rival.close());
  one.create("other", pattern(1, kMiB));

  const arck::File file = redeem(two, exported->ticket()).value();
  exported.reset();
  EXPECT_EQ(contents(file), "text");
  EXPECT_FAILS(file.reopen(O_RDONLY)->flock(LOCK_EX | LOCK_NB), EWOULDBLOCK);
}

TEST_F(Tickets, CarryTheLocksOfAProcessAcrossExec) {
  const Shared<std::array<arckfs_ticket, 2>> tickets;
  std::array<int, 2> until_exec{};
  require(pipe2(until_exec.data(), O_CLOEXEC) == 0, "pipe2");
  Child exporter([&] {
    const arck::File locked = one.create("f");
    ASSERT_OK(locked.lock(F_SETLK, range(F_WRLCK, 5, 10)));
    const std::array<arckfs_file*, 2> files{locked.get(), nullptr};
    const int keeper = arckfs_ticket_export(one.pool().get(), files.data(), 2, tickets->data());
    require(fcntl(keeper, F_SETFD, 0) == 0, "keep the descriptor");
    require(execlp("sleep", "sleep", "infinity", nullptr) == 0, "sleep");
  });
  close(until_exec[1]);
  char nothing = 0;
  ASSERT_EQ(read(until_exec[0], &nothing, 1), 0);
  close(until_exec[0]);
  const arck::File rival = one.open("f");
  EXPECT_FAILS(rival.lock(F_SETLK, range(F_RDLCK, 5, 1)), EAGAIN);

  const arck::File heir = redeem(two, tickets->front()).value();
  EXPECT_FALSE(redeem(two, tickets->back()).value());
  exporter.kill();
  EXPECT_FAILS(rival.lock(F_SETLK, range(F_RDLCK, 5, 1)), EAGAIN);
  ASSERT_OK(heir.lock(F_SETLK, range(F_UNLCK)));
  EXPECT_OK(rival.lock(F_SETLK, range(F_RDLCK, 5, 1)));
}

TEST_F(Tickets, HaveAKeeperThatGivesTheNextProgramNothingToRead) {
  if (in_kernel()) GTEST_SKIP() << "the kernel controller's keeper cannot be read at all";
  const arck::File file = one.create("f");
  const Exported exported(one, file.get());
  Child([&] {
    require(dup2(exported.keeper(), STDIN_FILENO) == STDIN_FILENO, "keep the descriptor");
    require(execlp("cmp", "cmp", "-", "/dev/null", nullptr) == 0, "cmp");
  }).join();
}

TEST_F(Tickets, OutlastTheVerifierAndTheNameOfTheKeepersFile) {
  if (in_kernel()) GTEST_SKIP() << "only a hosted pool has such a file";
  const Exported early(one, one.create("early", "1").get());
  const std::string path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(early.keeper()));
  ASSERT_EQ(unlink(path.c_str()), 0);
  const Exported late(one, one.create("late", "2").get());
  EXPECT_EQ(fcntl(late.keeper(), F_GETFL) & O_ACCMODE, O_RDONLY);
  EXPECT_EQ(lseek(late.keeper(), 0, SEEK_END), 0);

  const uint64_t old = one.pool().status()->daemon_pid;
  ASSERT_EQ(kill(static_cast<pid_t>(old), SIGKILL), 0);
  wait_until([&] { return one.pool().status()->daemon_pid != old; });
  EXPECT_OK(redeem(two, early.ticket()));
  EXPECT_OK(redeem(two, late.ticket()));
}

TEST_F(Tickets, GoStaleWithTheirDescriptor) {
  const arckfs_ticket ticket = Exported(one, one.create("f").get()).ticket();
  EXPECT_FAILS(redeem(two, ticket), ESTALE);
  // Not even a later export revives it.
  const arck::File other = one.create("g");
  const Exported later(one, other.get());
  EXPECT_FAILS(redeem(two, ticket), ESTALE);
}

TEST_F(Tickets, CannotBeMadeUp) {
  EXPECT_FAILS(redeem(one, {{0, 0}}), ESTALE);
  EXPECT_FAILS(redeem(one, {{UINT64_MAX, UINT64_MAX}}), ESTALE);
}

}  // namespace
}  // namespace arckfs_test
