// A pool on a DAX device is opened again: by the other controller, and after a power cut.
#include <iostream>
#include <optional>

#include "controller/rendezvous/stop.h"
#include "corestate/base/mapping.h"
#include "tests/guest/workload.h"
#include "tests/support/client.h"

namespace arckfs_test {
namespace {

using arckfs_internal::Descriptor;
using arckfs_internal::Mapping;

constexpr const char* kDevice = "/dev/dax0.0";

Mapping map_device(const char* path, off_t offset, size_t bytes) {
  const Descriptor device(open(path, O_RDWR | O_CLOEXEC));
  auto mapping = Mapping::of_file(device.get(), bytes, offset);
  if (!mapping.ok()) throw std::runtime_error(path + (": " + mapping.failure().cause));
  return std::move(*mapping);
}

void make_pool() {
  format(kDevice, {.bytes = 64 * kMiB});
  const Verifier verifier(kDevice);
  prepare_pool(TempPool(Served{node_of(kDevice)}));
}

TEST(Controllers, APoolMovesBetweenThemUnchanged) {
  Random random(test_seed());
  const Shared<Ledger> ledger;
  make_pool();
  // Each inherits once a pool that was left in good order, and once one in mid-change.
  for (uint64_t turn = 0; turn < scaled(5, 41); ++turn) {
    SCOPED_TRACE("turn " + std::to_string(turn));
    const bool hosted = turn % 2 != 0;
    Verifier verifier(kDevice, hosted ? Arguments{"--hosted"} : evict_nobody());
    std::optional<Workload> workload;
    {
      const TempPool pool(Served{hosted ? kDevice : node_of(kDevice)});
      EXPECT_STREQ(Client(pool).pool().status()->controller, hosted ? "hosted" : "kernel");
      audit(pool, *ledger);
      workload.emplace(pool, *ledger, random);
      workload->advance(random.between(2, scaled(5, 30)));
    }
    if (turn % 4 < 2) {
      workload->finish();
    } else {
      verifier.process().stop();
      workload.reset();
      verifier.process().kill();
    }
    ASSERT_TRUE(arckfs_internal::controller::stop_verifier(kDevice).ok());
  }
  expect_clean(kDevice);
}

// One boot of power_cut.sh. The ledger is on the second NVDIMM, past the pool's part of it. Zeros
// are an empty one.
TEST(PowerCut, LosesNothingAcknowledged) {
  const Mapping memory = map_device("/dev/dax1.0", 120 * kMiB, 2 * kMiB);
  Ledger& ledger = *reinterpret_cast<Ledger*>(memory.base());
  const std::string stage = variable("ARCKFS_STAGE");
  if (stage == "first") make_pool();
  ASSERT_EQ(ledger.steps.front() == 0, stage == "first");
  {
    const Verifier verifier(kDevice);
    const TempPool pool(Served{node_of(kDevice)});
    audit(pool, ledger);
    if (stage != "last") {
      Random random(test_seed());
      Workload workload(pool, ledger, random);
      workload.advance(random.between(10, 40));
      ASSERT_FALSE(HasFailure());
      std::cout << "cut the power now" << std::endl;
      for (;;) workload.advance(1);
    }
  }
  expect_clean(kDevice);
}

}  // namespace
}  // namespace arckfs_test
