// What is made of an NVDIMM region's folder in sysfs.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "corestate/device/device.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {
namespace {

arckfs_internal::NvdimmRegion region_of(const char* provider, const char* domain) {
  const TempDirectory bus;
  const std::string folder = bus.path() + "/region0";
  std::filesystem::create_directory(folder);
  std::ofstream(bus.path() + "/provider") << provider << '\n';
  std::ofstream(folder + "/devtype") << "nd_pmem\n";
  std::ofstream(folder + "/persistence_domain") << domain << '\n';
  return arckfs_internal::NvdimmRegion::at(folder);
}

TEST(NvdimmRegion, OfAnNvdimmIsPersistent) {
  EXPECT_EQ(region_of("ACPI.NFIT", "memory_controller").persistence, Persistence::kFlush);
  EXPECT_EQ(region_of("ACPI.NFIT", "cpu_cache").persistence, Persistence::kEadr);
  EXPECT_FALSE(region_of("e820", "").needs_host_flush);
}

TEST(NvdimmRegion, OfVirtioPmemIsNot) {
  EXPECT_EQ(region_of("virtio-pmem", "").persistence, Persistence::kVolatile);
  EXPECT_TRUE(region_of("virtio-pmem", "").needs_host_flush);
}

}  // namespace
}  // namespace arckfs_test
