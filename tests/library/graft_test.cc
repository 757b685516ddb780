// A grafted pool hands back the paths that lead out of it.
#include <arckfs/process.h>

#include <climits>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

struct Graft : testing::Test {
  void SetUp() override {
    grafted.mkdir("d");
    grafted.create("d/f", "text");
    ASSERT_OK(root.symlink("/d", "absolute"));
    ASSERT_OK(root.symlink("../../up", "d/upward"));
    ASSERT_OK(root.symlink("../d/f", "d/inward"));
  }

  // The rest of the path, "" if it stays inside, or the error's name.
  std::string outside(const char* path, int flags = 0, size_t room = PATH_MAX) const {
    std::string rest(room, '?');
    const ssize_t length = arckfs_path_outside(root.get(), path, flags, rest.data(), room);
    if (length < 0) return error_name(static_cast<int>(-length));
    if (length > 0) {
      EXPECT_EQ(rest.find('\0'), static_cast<size_t>(length));
    }
    return rest.substr(0, static_cast<size_t>(length));
  }

  TempPool pool;
  Client grafted{pool, ARCKFS_GRAFTED};
  const arck::File& root = grafted.root();
};

TEST_F(Graft, PathsThatStayInsideWork) {
  for (const char* path : {"d/f", "/d/f", "d/../d/./f", "d/inward"}) {
    EXPECT_EQ(grafted.read(path), "text") << path;
    EXPECT_EQ(outside(path), "") << path;
  }
}

TEST_F(Graft, ACallThatWouldLeaveDoesNothing) {
  const Names before = grafted.list("d");
  for (const char* path : {"../d/new", "d/../../d/new", "absolute/new", "d/upward/new"}) {
    SCOPED_TRACE(path);
    EXPECT_FAILS(root.open(path, O_RDWR | O_CREAT), EREMOTE);
    EXPECT_FAILS(root.mkdir(path), EREMOTE);
    EXPECT_FAILS(root.symlink("target", path), EREMOTE);
    EXPECT_FAILS(root.link("d/f", root, path), EREMOTE);
    EXPECT_FAILS(root.rename("d/f", root, path), EREMOTE);
    EXPECT_FAILS(root.rename(path, root, "d/f"), EREMOTE);
    EXPECT_FAILS(root.unlink(path), EREMOTE);
    EXPECT_FAILS(root.stat(path), EREMOTE);
    EXPECT_FAILS(root.chmod(path, 0), EREMOTE);
  }
  EXPECT_EQ(grafted.list("d"), before);
}

TEST_F(Graft, TheRestOfThePathIsReported) {
  EXPECT_EQ(outside(".."), "..");
  EXPECT_EQ(outside("d/../../x/y"), "../x/y");
  EXPECT_EQ(outside("absolute"), "/d");
  EXPECT_EQ(outside("absolute/x/"), "/d/x/");
  EXPECT_EQ(outside("d/upward/x"), "../up/x");
  EXPECT_EQ(outside("absolute/x", 0, 4), "ERANGE");
}

TEST_F(Graft, ALinkThatLeadsOutIsItselfInside) {
  EXPECT_EQ(outside("absolute", AT_SYMLINK_NOFOLLOW), "");
  EXPECT_EQ(outside("absolute/x", AT_SYMLINK_NOFOLLOW), "/d/x");
  EXPECT_FAILS(root.stat("absolute"), EREMOTE);
  EXPECT_TRUE(S_ISLNK(grafted.stat("absolute").st_mode));
  EXPECT_EQ(root.readlink("absolute").value(), "/d");
  EXPECT_OK(root.unlink("absolute"));
}

TEST_F(Graft, OtherClientsStillSeeAClosedTree) {
  const Client plain(pool);
  EXPECT_EQ(plain.read("absolute/f"), "text");
  EXPECT_EQ(plain.read("../../d/f"), "text");
}

}  // namespace
}  // namespace arckfs_test
