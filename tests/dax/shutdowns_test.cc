// When an unsafe shutdown keeps a pool from opening, and when it does not.
#include "tests/dax/faults.h"

namespace arckfs_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Shutdowns : public FaultyPool {
 protected:
  explicit Shutdowns(Persistence mode = Persistence::kFlush)
      : FaultyPool({.bytes = 16 * kMiB, .persistence = mode}) {
    Client(pool).create("f", "text");
    faults().unsafe_shutdowns = 7;
  }

  void crash() const { ASSERT_EQ(open(false), ""); }
};

TEST_F(Shutdowns, APoolThatWasInUseIsRefusedUntilItIsRepaired) {
  crash();
  faults().unsafe_shutdowns = 8;
  EXPECT_EQ(open(),
            "it was in use at an unsafe shutdown, and may have lost flushed data; run 'arckfs "
            "fsck --repair'");
  const auto report = fsck();
  EXPECT_THAT(report.problems, ElementsAre(HasSubstr("unsafe shutdown")));
  EXPECT_EQ(report.files, 1U);
  EXPECT_NE(open(), "");
  // Its verifier cannot read the count.
  EXPECT_FAILS(arck::Pool::attach(pool.path()), EUCLEAN);
  EXPECT_THAT(arck::Pool::attach_error(), HasSubstr("unsafe shutdown"));

  EXPECT_TRUE(fsck(true).repaired);
  EXPECT_EQ(fsck().problem_count, 0U);
  EXPECT_EQ(open(), "");
  EXPECT_EQ(Client(pool).read("f"), "text");
}

TEST_F(Shutdowns, APoisonedLabelHidesNone) {
  crash();
  faults().unsafe_shutdowns = 8;
  faults().poisoned.insert(ARCKFS_LABEL_PAGE);
  EXPECT_THAT(fsck(true).problems, testing::Contains(HasSubstr("unsafe shutdown")));
  EXPECT_EQ(open(), "");
}

TEST_F(Shutdowns, AStoppedPoolTakesTheNewCount) {
  ASSERT_EQ(open(), "");
  faults().unsafe_shutdowns = 8;
  crash();
  EXPECT_EQ(open(), "");
}

TEST_F(Shutdowns, ASafePowerCutIsOnlyRecoveredFrom) {
  crash();
  EXPECT_EQ(open(), "");
}

TEST_F(Shutdowns, FsckLeavesThePoolStopped) {
  crash();
  EXPECT_EQ(fsck().problem_count, 0U);
  faults().unsafe_shutdowns = 8;
  EXPECT_EQ(open(), "");
}

TEST_F(Shutdowns, APoolMayMoveToOtherMemoryOnlyWhileStopped) {
  ASSERT_EQ(open(), "");
  faults().id = "8680-0002";
  crash();
  faults().id = "8680-0003";
  EXPECT_THAT(open(), HasSubstr("moved while in use"));
  EXPECT_TRUE(fsck(true).repaired);
}

TEST_F(Shutdowns, AUserWhoCannotReadTheCountUsesThePoolAndHidesNothing) {
  crash();
  faults().unsafe_shutdowns.reset();
  EXPECT_EQ(Client(pool).read("f"), "text");
  EXPECT_EQ(fsck().problem_count, 0U);
  faults().unsafe_shutdowns = 8;
  EXPECT_THAT(open(), HasSubstr("unsafe shutdown"));
  EXPECT_TRUE(fsck(true).repaired);
}

struct ShutdownsWithEadr : Shutdowns {
  ShutdownsWithEadr() : Shutdowns(Persistence::kEadr) {}
};

TEST_F(ShutdownsWithEadr, CountEvenAfterAStop) {
  ASSERT_EQ(open(), "");
  faults().unsafe_shutdowns = 8;
  EXPECT_THAT(open(), HasSubstr("unsafe shutdown"));
  EXPECT_TRUE(fsck(true).repaired);
  EXPECT_EQ(open(), "");
}

TEST_F(Shutdowns, OfAnyOneDeviceCountAndItIsNamed) {
  const std::string second = pool.directory() + "/second";
  format(pool.medium(),
         {.bytes = 16 * kMiB, .persistence = Persistence::kFlush, .more_devices = {second}});
  faults(second).unsafe_shutdowns = 1;
  crash();
  faults(second).unsafe_shutdowns = 2;
  EXPECT_THAT(open(), HasSubstr("device 2, " + second + ": it was in use at an unsafe shutdown"));
  EXPECT_TRUE(fsck(true).repaired);
  EXPECT_EQ(open(), "");
}

}  // namespace
}  // namespace arckfs_test
