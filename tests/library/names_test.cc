// What is left of a name, and of its file's change time, once the directory has been handed off.
#include "corestate/views/directory.h"
#include "tests/library/fixture.h"
#include "tests/support/inside.h"

namespace arckfs_test {
namespace {

struct ChangeTime : TwoClients {
  static int64_t of(const struct stat& info) {
    return info.st_ctim.tv_sec * 1'000'000'000 + info.st_ctim.tv_nsec;
  }
  static void let_the_clock_tick() {
    const int64_t start = arckfs_internal::file_time_ns();
    wait_until([&] { return arckfs_internal::file_time_ns() != start; });
  }

  void SetUp() override {
    two.mkdir("d");
    two.create("f");
    two.create("g");
    two.root().link("f", two.root(), "second").value();
    before = of(one.stat("f"));
    let_the_clock_tick();
  }

  // `name` is the file's now.
  void expect_moved_once(const std::string& name) const {
    const int64_t changed = of(one.stat(name));
    EXPECT_GT(changed, before);
    let_the_clock_tick();
    one.create("later");
    EXPECT_EQ(of(two.stat(name)), changed);
    EXPECT_EQ(of(one.stat(name)), changed);
  }
  void rename(const char* from, const char* to, unsigned flags = 0) const {
    ASSERT_EQ(arckfs_rename(one.root().get(), from, one.root().get(), to, flags), 0);
  }

  int64_t before = 0;
};

TEST_F(ChangeTime, MovesOnceAtARename) {
  rename("f", "d/moved");
  expect_moved_once("d/moved");
}

TEST_F(ChangeTime, MovesOnceAtARenameThatIsUndone) {
  rename("f", "away");
  rename("away", "f");
  expect_moved_once("f");
}

TEST_F(ChangeTime, MovesOnceAtAnExchange) {
  rename("g", "f", RENAME_EXCHANGE);
  expect_moved_once("g");
}

TEST_F(ChangeTime, MovesOnceAtTheLossOfAnotherName) {
  rename("g", "second");
  expect_moved_once("f");
}

TEST_F(ChangeTime, OfADirectoryMovesOnce) {
  rename("d", "e");
  expect_moved_once("e");
}

TEST_F(ChangeTime, ReachesAClientThatHasTheFileOpen) {
  const arck::File theirs = two.open("f");
  rename("f", "moved");
  EXPECT_EQ(of(theirs.stat().value()), of(one.stat("moved")));
}

TEST_F(ChangeTime, IsThatOfTheCallEvenIfItsProcessDies) {
  const Shared<int64_t> seen;
  in_child([&] {
    rename("f", "moved");
    *seen = of(one.stat("moved"));
    let_the_clock_tick();
  });
  EXPECT_EQ(of(two.stat("moved")), *seen);
}

TEST_F(ChangeTime, HoldsForMoreFilesThanAClientCanList) {
  constexpr int kFiles = ARCKFS_MAX_STAMPS + 100;
  for (int i = 0; i < kFiles; ++i) two.create("d/" + std::to_string(i));
  std::vector<int64_t> seen;
  for (int i = 0; i < kFiles; ++i) {
    const std::string name = "d/" + std::to_string(i);
    rename(name.c_str(), (name + "'").c_str());
    seen.push_back(of(one.stat(name + "'")));
  }
  let_the_clock_tick();
  for (int i = 0; i < kFiles; ++i) ASSERT_EQ(of(two.stat("d/" + std::to_string(i) + "'")), seen[i]);
}

// Whoever may read a directory can map its pages.
TEST(DeletedNames, LeaveNoTraceInTheirDirectory) {
  const TempPool pool;
  const Client one(pool);
  const Client two(pool);
  std::string secret;
  while (secret.size() < 200) secret += "secret";
  one.create("first line");
  for (const char* end : {"1", "2"}) one.create(secret + end);
  one.mkdir(secret + "3");
  EXPECT_EQ(two.list(".").size(), 4);
  ASSERT_OK(one.root().unlink((secret + "1").c_str()));
  one.create("short");
  ASSERT_OK(one.root().rename((secret + "2").c_str(), one.root(), "renamed"));
  one.create(secret + "4");
  ASSERT_OK(one.root().unlink((secret + "4").c_str()));
  ASSERT_OK(one.root().unlink((secret + "3").c_str(), AT_REMOVEDIR));
  EXPECT_EQ(two.list("."), (Names{"first line", "renamed", "short"}));

  const std::string_view page = [&] {
    const arckfs_internal::Name name("first line");
    const auto word = arckfs_internal::CommitWord::make(
        name, arckfs_internal::InodeNumber(two.stat("first line").st_ino), S_IFREG);
    const std::string start =
        std::string(reinterpret_cast<const char*>(&word), sizeof word) + "first";
    return std::string_view(pages_with(pool.medium(), start).at(0), ARCKFS_PAGE_BYTES);
  }();
  EXPECT_NE(page.find("renamed"), page.npos);
  EXPECT_EQ(page.find("secret"), page.npos);
}

}  // namespace
}  // namespace arckfs_test
