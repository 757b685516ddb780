// Permissions between users, and a change of user within one process.
#include "tests/library/users.h"

#include <arckfs/process.h>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

struct Users : testing::Test {
  void SetUp() override {
    if (!is_root()) GTEST_SKIP() << "needs root, to become other users";
    admin.pool().umask(0);
    ASSERT_OK(admin.root().chmod("/", 01777));
  }

  void as(const User& user, const std::function<void(const Client&)>& body) const {
    in_child([&] {
      become(user);
      body(Client(pool));
    });
  }

  TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  Client admin{pool};
};

TEST_F(Users, AStickyDirectoryProtectsEachOwnersNames) {
  as(alice(), [](const Client& client) { client.create("hers"); });
  as(bob(), [](const Client& client) {
    const arck::File& root = client.root();
    client.create("his");
    EXPECT_FAILS(root.unlink("hers"), EPERM);
    EXPECT_FAILS(root.rename("hers", root, "taken"), EPERM);
    EXPECT_FAILS(root.rename("his", root, "hers"), EPERM);
    EXPECT_OK(root.rename("his", root, "still his"));
  });
  as(alice(), [](const Client& client) { EXPECT_OK(client.root().unlink("hers")); });
  EXPECT_EQ(admin.list("/"), Names{"still his"});
}

TEST_F(Users, ALoopAboveAnUnsearchableDirectoryIsRefused) {
  as(alice(), [](const Client& client) {
    const arck::File& root = client.root();
    for (const char* path : {"top", "top/closed", "top/closed/inner"}) client.mkdir(path);
    const arck::File inner = client.open("top/closed/inner", O_PATH);
    ASSERT_OK(root.chmod("top/closed", 0));
    ASSERT_OK(root.commit());
    EXPECT_FAILS(root.rename("top", inner, "top"), EINVAL);
    ASSERT_OK(inner.chmod("", 0555, AT_EMPTY_PATH));
    EXPECT_FAILS(root.rename("top", inner, "top"), in_kernel() ? EACCES : EINVAL);
  });
  EXPECT_EQ(admin.list("top/closed/inner"), Names{});
}

TEST_F(Users, AFailedChangeOfAnExtendedAttributeLeavesTheSetIdBits) {
  as(alice(), [](const Client& client) {
    ASSERT_OK(client.create("tool").chmod("", 04755, AT_EMPTY_PATH));
    ASSERT_OK(client.root().commit());
    EXPECT_FAILS(client.root().removexattr("tool", "user.absent"), ENODATA);
  });
  EXPECT_EQ(admin.stat("tool").st_mode & ALLPERMS, 04755U);
}

TEST_F(Users, ASetGidBitForAnotherGroupIsDroppedWhateverTheUmask) {
  admin.mkdir("shared");
  ASSERT_OK(admin.root().chmod("shared", 02777));
  as(carol(), [](const Client& client) {
    client.pool().umask(077);
    EXPECT_EQ(client.root().open("shared/tool", O_CREAT, 02777)->stat()->st_mode & ALLPERMS, 0700U);
  });
}

TEST_F(Users, ADropBoxTakesFilesButShowsNone) {
  ASSERT_OK(admin.root().mkdir("box", 0733));
  admin.create("box/known", "text");
  as(alice(), [](const Client& client) {
    EXPECT_FAILS(client.root().open("box", O_RDONLY), EACCES);
    EXPECT_EQ(client.read("box/known"), "text");
    if (in_kernel()) {  // an MMU cannot give write without read
      EXPECT_FAILS(client.root().open("box/letter", O_WRONLY | O_CREAT), EACCES);
    } else {
      client.create("box/letter", "hello");
    }
  });
  if (in_kernel()) return;
  EXPECT_EQ(admin.read("box/letter"), "hello");
  EXPECT_EQ(admin.stat("box/letter").st_uid, alice().uid);
}

TEST_F(Users, AnOpenFileKeepsItsAccessThroughAChangeOfUser) {
  ASSERT_OK(admin.root().mkdir("private", 0700));
  in_child([&] {
    const Client client(pool);
    const arck::File log = client.root().open("log", O_RDWR | O_CREAT, 0600).value();
    write_next(log, "as root");
    client.create("private/f");
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    write_next(log, ", as alice");
    EXPECT_FAILS(client.root().open("log", O_RDONLY), EACCES);
    EXPECT_FAILS(log.reopen(O_RDONLY), EACCES);
    EXPECT_FAILS(client.root().stat("private/f"), EACCES);
    client.create("hers");
  });
  EXPECT_EQ(admin.read("log"), "as root, as alice");
  EXPECT_EQ(admin.stat("log").st_uid, 0U);
  EXPECT_EQ(admin.stat("hers").st_uid, alice().uid);
}

TEST_F(Users, AccessAsksForTheRealUserUnlessToldOtherwise) {
  ASSERT_OK(admin.root().mknod("secret", S_IFREG | 0600));
  ASSERT_OK(admin.root().mkdir("closed", 0700));
  ASSERT_OK(admin.root().mknod("closed/open", S_IFREG | 0644));
  in_child([&] {
    require(setresuid(alice().uid, 0, 0) == 0, "setresuid");
    const Client client(pool);
    EXPECT_FAILS(client.root().access("secret", W_OK), EACCES);
    EXPECT_OK(client.root().access("secret", W_OK, AT_EACCESS));
    EXPECT_OK(client.root().access("closed/open", F_OK, AT_EACCESS));
    EXPECT_FAILS(client.root().access("closed/open", F_OK), EACCES);
  });
}

TEST_F(Users, ThePoolsOwnModeSaysWhoMayAttach) {
  if (in_kernel()) GTEST_SKIP() << "the module lets anyone attach";
  const TempPool closed;
  const Client owner(closed);
  in_child([&] {
    become(alice());
    EXPECT_FAILS(arck::Pool::attach(closed.path()), EACCES);
  });
}

}  // namespace
}  // namespace arckfs_test
