// The rig itself: the time that a step takes must not change a result.
#include "tests/rig/rig.h"

#include <gtest/gtest.h>

#include <arckfs/arckfs.hpp>

namespace arckfs_test {
namespace {

// A holder's slice grows with the last verification, which here is long.
TEST(Rig, WaitsOutASlice) {
  const arckfs_internal::Mapping memory = formatted_memory();
  const std::unique_ptr<Rig> rig = std::move(*Rig::open({memory.base(), memory.bytes()}));
  const std::array<arck::Pool, 2> clients{arck::Pool(rig->attach()), arck::Pool(rig->attach())};
  for (int turn = 0; turn < 40; ++turn) {
    const arck::File root = clients[turn % 2].root().value();
    for (int i = 0; i < (turn == 0 ? 3000 : 1); ++i) {
      const std::string name = std::to_string(turn) + "-" + std::to_string(i);
      ASSERT_EQ(root.open(name, O_WRONLY | O_CREAT | O_EXCL).error(), 0) << name;
    }
  }
}

}  // namespace
}  // namespace arckfs_test
