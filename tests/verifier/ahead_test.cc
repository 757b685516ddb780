// Leases that are taken ahead: how few requests they leave, and whom they must not disturb.
#include <gtest/gtest.h>

#include "tests/attacks/scene.h"

namespace arckfs_test {
namespace {

constexpr int kFiles = 640;

class Ahead : public testing::Test {
 protected:
  static std::string name(int number) { return "d/" + std::to_string(number); }

  Ahead() {
    owner.root.mkdir("d", 0777).value();
    for (int number = 0; number < kFiles; ++number) owner.write(name(number), "text");
    owner.root.open("d", O_RDONLY)->commit().value();
    rig->on_request = [this](bool is_answered) { requests += is_answered ? 1 : 0; };
  }
  void stat_all_but(int skipped) const {
    for (int number = 0; number < kFiles; ++number) {
      if (number != skipped) {
        ASSERT_EQ(reader.root.stat(name(number))->st_size, 4);
      }
    }
  }

  const Mapping memory = formatted_memory();
  const std::unique_ptr<Rig> rig = std::move(*Rig::open({memory.base(), memory.bytes()}));
  int requests = 0;
  const Visitor owner{*rig, kVictim};
  const Visitor reader{*rig, kAttacker};
};

TEST_F(Ahead, ManyFilesTakeOneRequestToRead) {
  stat_all_but(-1);
  EXPECT_LE(requests, kFiles / 16);
}

TEST_F(Ahead, ManyFilesTakeTwoRequestsToRemove) {
  for (int number = 0; number < kFiles; ++number) owner.root.unlink(name(number)).value();
  EXPECT_LE(requests, kFiles / 8);
}

TEST_F(Ahead, NoWriterIsRecalled) {
  owner.write(name(10), "more");
  const uint64_t verifications = rig->state().verifications;
  stat_all_but(10);
  EXPECT_EQ(rig->state().verifications, verifications);
}

TEST_F(Ahead, AChangeOfModeOrOfBytesIsSeen) {
  stat_all_but(10);
  owner.root.chmod(name(10), 0600).value();
  owner.write(name(11), "longer");
  EXPECT_EQ(reader.root.open(name(10), O_RDONLY).error(), EACCES);
  EXPECT_EQ(reader.root.stat(name(11))->st_size, 6);
}

TEST_F(Ahead, AFileThatAnotherReadsIsNotClaimed) {
  const arck::File open = reader.root.open(name(20), O_RDONLY).value();
  for (int number = 0; number < 10; ++number) owner.root.unlink(name(number)).value();
  requests = 0;
  EXPECT_EQ(open.stat()->st_nlink, 1U);
  EXPECT_EQ(requests, 0);
  owner.root.unlink(name(20)).value();
  EXPECT_EQ(open.stat()->st_nlink, 0U);
}

TEST_F(Ahead, ManyFilesTakeFewRequestsToLink) {
  owner.root.mkdir("e", 0777).value();
  for (int number = 0; number < kFiles; ++number)
    owner.root.link(name(number), owner.root, "e/" + std::to_string(number)).value();
  EXPECT_LE(requests, kFiles / 6);
  for (int number = 0; number < kFiles; ++number) {
    ASSERT_EQ(reader.root.stat("e/" + std::to_string(number))->st_nlink, 2U);
    ASSERT_EQ(reader.root.stat(name(number))->st_nlink, 2U);
  }
}

TEST_F(Ahead, ManyFilesTakeFewRequestsToChangeMode) {
  for (int number = 0; number < kFiles; ++number) owner.root.chmod(name(number), 0600).value();
  EXPECT_LE(requests, kFiles / 4);
  for (int number = kFiles; number-- != 0;) {
    ASSERT_EQ(reader.root.open(name(number), O_RDONLY).error(), EACCES);
    ASSERT_EQ(owner.root.stat(name(number))->st_mode, S_IFREG | 0600);
  }
}

TEST_F(Ahead, AModeThatAPermitChangedHoldsAtOnce) {
  const arck::File open = reader.root.open(name(30), O_PATH).value();
  const timespec before = open.stat()->st_ctim;
  for (int number = 0; number <= 30; ++number) owner.root.chmod(name(number), 0).value();
  EXPECT_EQ(owner.root.open(name(29), O_RDONLY).error(), EACCES);
  EXPECT_EQ(open.stat()->st_mode, S_IFREG);
  const timespec after = open.stat()->st_ctim;
  EXPECT_GE(std::pair(after.tv_sec, after.tv_nsec), std::pair(before.tv_sec, before.tv_nsec));
}

TEST_F(Ahead, OnlyAnOwnerChangesModes) {
  for (int number = 0; number < 20; ++number)
    ASSERT_EQ(reader.root.chmod(name(number), 0777).error(), EPERM);
}

TEST_F(Ahead, ANewFileIsLinkedWithNoRequest) {
  owner.write("d/new", "text");
  requests = 0;
  owner.root.link("d/new", owner.root, "d/second").value();
  owner.root.link("d/new", owner.root, "d/third").value();
  owner.root.unlink("d/new").value();
  EXPECT_EQ(requests, 0);
  EXPECT_EQ(reader.root.stat("d/third")->st_nlink, 2U);
}

}  // namespace
}  // namespace arckfs_test
