// A call that is refused for lack of permission takes no lease from a writer.
#include "tests/library/fixture.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

struct Refusals : testing::Test {
  // Alice is left with write leases on "closed" and on the three files.
  void SetUp() override {
    if (!is_root()) GTEST_SKIP() << "needs root, to become other users";
    ASSERT_OK(Client(pool).root().chmod("/", 0777));
    writer.emplace([&] {
      become(alice());
      const Client client(pool);
      const arck::File& root = client.root();
      client.pool().umask(0);
      root.mkdir("closed", 0700).value();
      const std::array files{root.open("secret", O_RDWR | O_CREAT, 0600).value(),
                             root.open("public", O_RDWR | O_CREAT, 0644).value(),
                             root.open("closed/open", O_RDWR | O_CREAT, 0666).value()};
      root.commit().value();
      for (const arck::File& file : files) write_at(file, 0, "hers");
      client.create("closed/new");
      written.set();
      pause();
    });
    written.wait(*writer);
  }

  // Carol makes the calls. A last one, which is allowed, shows that there was a lease to take.
  void expect_no_hand_off(const std::function<void(const arck::File&)>& calls) const {
    in_child([&] {
      become(carol());
      const Client client(pool);
      const uint64_t before = client.pool().status()->handoffs;
      calls(client.root());
      EXPECT_EQ(client.pool().status()->handoffs, before);
      EXPECT_EQ(client.read("public"), "hers");
      EXPECT_EQ(client.pool().status()->handoffs, before + 1);
    });
  }

  const TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  const Event written{};
  std::optional<Child> writer;
};

TEST_F(Refusals, AnOpenThatTheFilesModeForbidsRecallsNothing) {
  expect_no_hand_off([](const arck::File& root) {
    for (const int flags : {O_RDONLY, O_WRONLY, O_RDWR}) {
      EXPECT_FAILS(root.open("secret", flags), EACCES);
    }
    for (const int flags : {O_WRONLY, O_RDWR, O_RDONLY | O_TRUNC, O_WRONLY | O_CREAT}) {
      EXPECT_FAILS(root.open("public", flags), EACCES);
    }
  });
}

TEST_F(Refusals, AnOpenThroughAClosedDirectoryRecallsNothing) {
  expect_no_hand_off([](const arck::File& root) {
    for (const char* path : {"closed/open", "closed/new", "closed/absent"}) {
      EXPECT_FAILS(root.open(path, O_RDONLY), EACCES);
      EXPECT_FAILS(root.open(path, O_WRONLY | O_CREAT), EACCES);
    }
  });
}

TEST_F(Refusals, AListingOfAClosedDirectoryRecallsNothing) {
  expect_no_hand_off([](const arck::File& root) {
    EXPECT_FAILS(root.open("closed", O_RDONLY | O_DIRECTORY), EACCES);
    EXPECT_FAILS(root.open("closed/", O_RDONLY), EACCES);
  });
}

TEST_F(Refusals, AChmodOfAnothersFileRecallsNothing) {
  expect_no_hand_off([](const arck::File& root) {
    for (const char* path : {"public", "closed", "closed/"})
      EXPECT_FAILS(root.chmod(path, 0777), EPERM);
  });
}

TEST_F(Refusals, AFileThatIsNoDirectoryIsRefusedForThatFirst) {
  in_child([&] {
    become(carol());
    EXPECT_FAILS(Client(pool).root().chmod("public/", 0777), ENOTDIR);
  });
}

TEST_F(Refusals, AChmodOrLinkThroughAClosedDirectoryRecallsNothing) {
  expect_no_hand_off([](const arck::File& root) {
    ASSERT_OK(root.open("own", O_WRONLY | O_CREAT, 0644));
    EXPECT_FAILS(root.chmod("closed/open", 0777), EACCES);
    EXPECT_FAILS(root.link("closed/open", root, "link"), EACCES);
    EXPECT_FAILS(root.link("own", root, "closed/link"), EACCES);
  });
}

}  // namespace
}  // namespace arckfs_test
