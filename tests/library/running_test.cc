// A file is never both a running program and open for writing.
#include <sys/file.h>

#include <thread>

#include "libfs/attachment/attachment.h"
#include "libfs/internal.h"
#include "tests/library/fixture.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

namespace libfs = arckfs_internal::libfs;

arck::Result<void> deny_writes(const arck::File& file) {
  return arck::Result<void>(libfs::deny_writes(file.get()));
}
arck::Result<void> check_no_writers(const arck::File& file) {
  return arck::Result<void>(libfs::check_no_writers(file.get()));
}

struct Running : TwoClients {
  void SetUp() override {
    one.create("program", "text");
    ASSERT_OK(one.root().chmod("program", 0755));
  }

  // What an exec does.
  static arck::File run(const Client& client) {
    arck::File file = client.open("program", O_RDONLY);
    deny_writes(file).value();
    return file;
  }
  static arck::Result<arck::File> open(const Client& client, int flags = O_WRONLY) {
    return client.root().open("program", flags);
  }
};

TEST_F(Running, KeepsEveryWriterOutUntilTheLastCopyEnds) {
  ASSERT_OK(open(two));  // so that it has a lease from before
  ASSERT_OK(one.root().link("program", one.root(), "link"));
  ASSERT_OK(open(two));
  arck::File first = run(one);
  arck::File second = run(two);
  const Client later(pool);
  for (const Client* client : std::array<const Client*, 3>{&one, &two, &later}) {
    for (const int flags : {O_WRONLY, O_RDWR, O_RDONLY | O_TRUNC, O_WRONLY | O_CREAT | O_TRUNC}) {
      EXPECT_FAILS(open(*client, flags), ETXTBSY);
    }
    EXPECT_FAILS(client->root().open("link", O_WRONLY), ETXTBSY);
    EXPECT_FAILS(open(*client, O_PATH | O_WRONLY)->reopen(O_WRONLY), ETXTBSY);
    EXPECT_EQ(client->read("program"), "text");
  }
  ASSERT_OK(first.close());
  EXPECT_FAILS(open(later), ETXTBSY);
  ASSERT_OK(second.close());
  EXPECT_OK(open(later));
  EXPECT_OK(open(one));
}

TEST_F(Running, KeepsOutAWriteByNode) {
  const arck::File program = run(one);
  const arck::File seen = two.open("program", O_PATH);
  arckfs_node node{};
  ASSERT_EQ(arckfs_node_of(seen.get(), &node), 0);
  EXPECT_EQ(arckfs_node_write(two.pool().get(), node, nullptr, 0, 0), -ETXTBSY);
  EXPECT_EQ(two.read("program"), "text");
}

TEST_F(Running, IsRefusedWhileAnyoneHasTheFileOpenForWriting) {
  const arck::File program = one.open("program", O_RDONLY);
  for (const Client* client : {&one, &two}) {
    const arck::File writer = open(*client).value();
    EXPECT_FAILS(check_no_writers(program), ETXTBSY);
    EXPECT_FAILS(deny_writes(program), ETXTBSY);
    EXPECT_OK(open(two));
  }
  EXPECT_OK(check_no_writers(program));
  EXPECT_OK(open(two));
  EXPECT_OK(deny_writes(program));
}

TEST_F(Running, IsRefusedWhileTheCreatorHasANewFileOpen) {
  arck::File writer = one.root().open("new", O_WRONLY | O_CREAT, 0700).value();
  const arck::File program = one.open("new", O_RDONLY);
  EXPECT_FAILS(deny_writes(program), ETXTBSY);
  ASSERT_OK(writer.close());
  EXPECT_OK(deny_writes(program));
  EXPECT_FAILS(one.root().open("new", O_WRONLY), ETXTBSY);
}

TEST_F(Running, BothSidesCountWhileOnlyATicketHoldsThem) {
  const auto hand_on = [&](const arck::File& file) {
    arckfs_file* const files[] = {file.get()};
    arckfs_ticket ticket{};
    return arckfs_ticket_export(one.pool().get(), files, 1, &ticket);
  };
  int keeper = hand_on(run(one));
  EXPECT_FAILS(open(two), ETXTBSY);
  ASSERT_EQ(close(keeper), 0);

  keeper = hand_on(open(one).value());
  EXPECT_FAILS(check_no_writers(two.open("program", O_RDONLY)), ETXTBSY);
  ASSERT_EQ(close(keeper), 0);
  EXPECT_OK(check_no_writers(two.open("program", O_RDONLY)));
}

TEST_F(Running, LastsInAChildAndEndsWithItsDeath) {
  arck::File program = run(one);
  Child heir([] { pause(); });
  ASSERT_OK(program.close());
  EXPECT_FAILS(open(two), ETXTBSY);
  heir.kill();
  EXPECT_OK(open(two));
}

TEST_F(Running, AProcessThatHasBeenWaitedForIsInNobodysWay) {
  for (int round = 0; round < 100; ++round) {
    in_child([&] { new arck::File(open(one, O_WRONLY | O_TRUNC).value()); });
    in_child([&] { new arck::File(run(one)); });
  }
  EXPECT_OK(open(two));
}

TEST_F(Running, OutlastsTheExecuteBitAndTheName) {
  const arck::File program = run(one);
  ASSERT_OK(two.root().chmod("program", 0644));
  EXPECT_FAILS(open(two), ETXTBSY);
  ASSERT_OK(two.root().unlink("program"));
  EXPECT_FAILS(program.reopen(O_WRONLY), ETXTBSY);
  EXPECT_OK(open(two, O_WRONLY | O_CREAT));
}

TEST_F(Running, HasNothingToDoWithLocks) {
  const arck::File program = one.open("program", O_RDONLY);
  ASSERT_OK(program.flock(LOCK_SH));
  ASSERT_OK(deny_writes(program));
  ASSERT_OK(program.flock(LOCK_UN));
  const arck::File reader = two.open("program", O_RDONLY);
  EXPECT_OK(reader.flock(LOCK_EX | LOCK_NB));
  struct flock probe = range(F_WRLCK);
  ASSERT_EQ(arckfs_lock(reader.get(), F_GETLK, &probe), 0);
  EXPECT_EQ(probe.l_type, F_UNLCK);
  EXPECT_FAILS(open(two), ETXTBSY);
  EXPECT_OK(deny_writes(two.open("program", O_RDONLY)));
}

TEST_F(Running, NeedsExecutePermission) {
  ASSERT_OK(one.root().chmod("program", 0644));
  EXPECT_FAILS(deny_writes(one.open("program", O_RDONLY)), EACCES);
  EXPECT_FAILS(deny_writes(one.root()), EACCES);
  if (!is_root()) return;
  ASSERT_OK(one.root().chmod("program", 0744));
  const arck::File program = one.open("program", O_RDONLY);
  in_child([&] {
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(one.pool().get()), 0);
    EXPECT_FAILS(deny_writes(program), EACCES);
  });
  EXPECT_OK(open(two));
}

TEST_F(Running, AReaderWhoSkipsTheLibrarysChecksStopsNeitherWritersNorPrograms) {
  if (!in_kernel() || !is_root()) GTEST_SKIP() << "only the module distrusts its clients";
  ASSERT_OK(one.root().chmod("program", 0744));
  const Event tried;
  Child reader([&] {
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(two.pool().get()), 0);
    const arck::File file = two.open("program", O_RDONLY);
    libfs::Call call(*two.pool().get()->client());
    arckfs_request request = libfs::new_request(ARCKFS_OP_RUN);
    request.run = {file.get()->own.file, ARCKFS_DENY_WRITES, {file.get()->number, 0, {}}};
    arckfs_reply reply;
    ASSERT_EQ(call.request(request, reply).result(), -EACCES);
    call.client.control.opens[file.get()->number].needed |= ARCKFS_MAY_WRITE;
    tried.set();
    pause();
  });
  tried.wait(reader);
  EXPECT_OK(open(one));
  EXPECT_OK(deny_writes(one.open("program", O_RDONLY)));
}

// Such a share would not keep the file, and so would deny writes to the next one with its inode.
TEST_F(Running, AShareOfAnotherGenerationCannotDenyWrites) {
  const arck::File program = two.open("program", O_RDONLY);
  const arck::File own = two.create("own", "");
  ASSERT_OK(one.open("own", O_RDONLY).stat());
  libfs::Call call(*two.pool().get()->client());
  arckfs_opened& entry = call.client.control.opens[own.get()->number];
  const uint32_t inode = std::exchange(entry.inode, program.get()->own.file.inode);
  arckfs_request request = libfs::new_request(ARCKFS_OP_RUN);
  request.run = {program.get()->own.file, ARCKFS_DENY_WRITES, {own.get()->number, 0, {}}};
  arckfs_reply reply;
  EXPECT_EQ(call.request(request, reply).result(), -EINVAL);
  entry.inode = inode;
  EXPECT_OK(open(one));
}

TEST_F(Running, OutlastsTheVerifier) {
  if (in_kernel()) GTEST_SKIP() << "the module outlives its verifier";
  arck::File program = run(one);
  const uint64_t old = one.pool().status()->daemon_pid;
  ASSERT_EQ(kill(static_cast<pid_t>(old), SIGKILL), 0);
  wait_until([&] { return one.pool().status()->daemon_pid != old; });
  EXPECT_FAILS(open(two), ETXTBSY);
  ASSERT_OK(program.close());
  EXPECT_OK(open(two));
}

TEST_F(Running, OfAnOpenerAndAProgramThatRaceOnlyOneWins) {
  std::atomic<int> inside = 0;
  const auto stay = [&] {
    EXPECT_EQ(++inside, 1);
    std::this_thread::yield();
    --inside;
  };
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const auto opened = open(two); opened.error() == 0) stay();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  });
  for (int round = 0; round < 2000; ++round) {
    const arck::File program = one.open("program", O_RDONLY);
    if (deny_writes(program).error() == 0) stay();
  }
}

}  // namespace
}  // namespace arckfs_test
