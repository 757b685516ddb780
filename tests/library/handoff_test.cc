// Awkward but honest histories pass the verifier. The pool checks that none was rolled back.
#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

// Which directory the second client looks at first, and whether the verifier had seen the tree.
struct Order {
  bool source_first;
  bool adopted;
};

struct Moves : TwoClients, testing::WithParamInterface<Order> {
  void SetUp() override {
    for (const char* directory : {"a", "b", "a/sub"}) one.mkdir(directory);
    one.create("a/f", "f");
    one.create("a/sub/inner", "inner");
    one.create("b/g", "g");
    if (GetParam().adopted) {
      for (const char* path : {"a/f", "a/sub/inner", "b/g"}) two.read(path);
    }
  }

  void move(const char* from, const char* to) const {
    ASSERT_OK(one.root().rename(from, one.root(), to));
  }

  void expect_lists(const Names& in_a, const Names& in_b) const {
    if (GetParam().source_first) {
      EXPECT_EQ(two.list("a"), in_a);
    }
    EXPECT_EQ(two.list("b"), in_b);
    EXPECT_EQ(two.list("a"), in_a);
  }
};

INSTANTIATE_TEST_SUITE_P(HandOff, Moves,
                         testing::Values(Order{true, true}, Order{true, false}, Order{false, true},
                                         Order{false, false}),
                         [](const auto& test) {
                           return std::string(test.param.adopted ? "Adopted" : "New") +
                                  (test.param.source_first ? "SourceFirst" : "TargetFirst");
                         });

TEST_P(Moves, AFileToAnotherParent) {
  move("a/f", "b/f");
  expect_lists({"sub"}, {"f", "g"});
  EXPECT_EQ(two.read("b/f"), "f");
}

TEST_P(Moves, AFileOverAnother) {
  move("a/f", "b/g");
  expect_lists({"sub"}, {"g"});
  EXPECT_EQ(two.read("b/g"), "f");
}

TEST_P(Moves, AFullDirectoryToAnotherParent) {
  one.create("a/sub/late", "late");
  move("a/sub", "b/sub");
  expect_lists({"f"}, {"g", "sub"});
  EXPECT_EQ(two.list("b/sub"), (Names{"inner", "late"}));
  EXPECT_EQ(two.read("b/sub/../g"), "g");
  EXPECT_EQ(two.stat("a").st_nlink, 2U);
  EXPECT_EQ(two.stat("b").st_nlink, 3U);
}

TEST_P(Moves, IntoADirectoryJustMade) {
  one.mkdir("b/new");
  one.mkdir("b/new/newer");
  move("a/f", "b/new/newer/f");
  move("a/sub", "b/new/sub");
  expect_lists({}, {"g", "new"});
  EXPECT_EQ(two.read("b/new/newer/f"), "f");
  EXPECT_EQ(two.read("b/new/sub/inner"), "inner");
}

TEST_P(Moves, ThroughADirectoryThatIsThenRemoved) {
  one.mkdir("passing");
  move("a/f", "passing/f");
  move("passing/f", "b/f");
  ASSERT_OK(one.root().unlink("passing", AT_REMOVEDIR));
  expect_lists({"sub"}, {"f", "g"});
}

TEST_P(Moves, OutOfADirectoryThatIsThenRemoved) {
  move("a/sub/inner", "b/inner");
  ASSERT_OK(one.root().unlink("a/sub", AT_REMOVEDIR));
  expect_lists({"f"}, {"g", "inner"});
  EXPECT_EQ(two.read("b/inner"), "inner");
}

TEST_P(Moves, TwoNamesSwappedThroughAThird) {
  move("a/f", "third");
  move("b/g", "a/f");
  move("third", "b/g");
  expect_lists({"f", "sub"}, {"g"});
  EXPECT_EQ(two.read("a/f") + two.read("b/g"), "gf");
}

TEST_P(Moves, AParentAndItsChildChangePlaces) {
  move("a/sub", "third");
  move("a", "third/sub");
  move("third", "a");
  expect_lists({"inner", "sub"}, {"g"});
  EXPECT_EQ(two.read("a/sub/f"), "f");
}

TEST_P(Moves, ThereAndBackAndGone) {
  move("a/f", "b/f");
  move("b/f", "a/f");
  move("b/g", "a/g");
  ASSERT_OK(one.root().unlink("a/g"));
  expect_lists({"f", "sub"}, {});
}

TEST_P(Moves, OneOfTwoLinks) {
  ASSERT_OK(one.root().link("a/f", one.root(), "a/twin"));
  move("a/twin", "b/g");
  ASSERT_OK(one.root().unlink("a/f"));
  expect_lists({"sub"}, {"g"});
  EXPECT_EQ(two.stat("b/g").st_nlink, 1U);
  EXPECT_EQ(two.read("b/g"), "f");
}

TEST_P(Moves, AFileThatAnotherClientIsWriting) {
  const Client writer(pool);
  const arck::File file = writer.open("a/f", O_WRONLY | O_APPEND);
  write_next(file, "1");
  move("a/f", "b/f");
  write_next(file, "2");
  expect_lists({"sub"}, {"f", "g"});
  EXPECT_EQ(two.read("b/f"), "f12");
}

using HandOff = TwoClients;

TEST_F(HandOff, IsCountedAndVerified) {
  const arck::File file = one.create("f", "first");
  const arckfs_status before = one.pool().status().value();
  EXPECT_EQ(two.read("f"), "first");
  const arckfs_status after = one.pool().status().value();
  EXPECT_GT(after.handoffs, before.handoffs);
  EXPECT_GT(after.verifications, before.verifications);

  write_at(file, 0, "again");
  ASSERT_OK(file.commit());
  EXPECT_GT(one.pool().status()->verifications, after.verifications);
}

TEST_F(HandOff, DoesNotWaitForAnIdleHolderEvenIfItIsStopped) {
  const Event written;
  const Event answered;
  Child holder([&] {
    const Client client(pool);
    const arck::File file = client.create("f", "question");
    written.set();
    answered.wait();
    EXPECT_EQ(contents(file), "answer");
  });
  written.wait(holder);
  holder.stop();
  EXPECT_EQ(two.read("f"), "question");
  two.create("f", "answer");
  answered.set();
  holder.resume();
  holder.join();
}

TEST_F(HandOff, KeepsAllThatAKilledClientHadDone) {
  const std::string data = pattern(1, kMiB);
  const Event written;
  Child holder([&] {
    const Client client(pool);
    client.mkdir("d");
    const arck::File file = client.create("draft", pattern(2, kMiB));
    write_at(file, 0, data);
    ASSERT_OK(client.root().rename("draft", client.root(), "d/final"));
    written.set();
    pause();
  });
  written.wait(holder);
  holder.kill();
  EXPECT_EQ(two.list("/"), Names{"d"});
  EXPECT_TRUE(two.read("d/final") == data);
}

}  // namespace
}  // namespace arckfs_test
