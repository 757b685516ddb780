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

}  // namespace
}  // namespace arckfs_test
