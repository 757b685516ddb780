// The parts of the core state that the other suites, on one processor and one version, cannot
// reach.
#include <gtest/gtest.h>

#include <fstream>
#include <numeric>

#include "admin/grow/grow.h"
#include "tests/rig/rig.h"
#include "tests/support/client.h"

namespace arckfs_test {
namespace {

using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::verifier;    // NOLINT(google-build-using-namespace)

TEST(Medium, CopiesExactlyWithTheInstructionsOfAnyProcessor) {
  std::array<uint8_t, 300> source{};
  std::iota(source.begin(), source.end(), 1);
  for (const cpu::Level level :
       {cpu::Level::kBaseline, cpu::Level::kFlushOptAvx2, cpu::Level::kClwbAvx512}) {
    alignas(kLineBytes) std::array<uint8_t, 512> memory{};
    Medium medium(reinterpret_cast<std::byte*>(memory.data()), memory.size(), Persistence::kFlush,
                  cpu::choose_instructions(level));
    for (size_t offset = 0; offset < kLineBytes; ++offset) {
      for (size_t bytes = 0; bytes < source.size(); ++bytes) {
        std::array<uint8_t, 512> expected{};
        std::copy_n(&source[1], bytes, &expected[offset]);
        medium.zero(memory.data(), memory.size());
        medium.copy(&memory[offset], &source[1], bytes);
        medium.fence();
        ASSERT_EQ(memory, expected) << bytes << " bytes at " << offset;
      }
    }
  }
}

class Superblock : public testing::Test {
 protected:
  // Why a pool whose copies were both changed by a correct writer is refused.
  std::string refusal(void (*change)(arckfs_superblock&)) {
    Superblocks changed = copies;
    for (arckfs_superblock& copy : changed) {
      change(copy);
      copy.checksum = superblock_checksum(copy);
    }
    const Result<arckfs_superblock> chosen = choose_superblock(changed, kMinPoolBytes);
    return chosen.ok() ? "" : chosen.failure().cause;
  }

  Superblocks copies = *reinterpret_cast<Superblocks*>(formatted_memory().base());
};

TEST_F(Superblock, AnUnknownVersionOrFeatureIsRefusedByName) {
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.version = 9; }),
            "the pool has format version 9; this ArckFS knows up to version 2");
  const std::string unknown = "the pool uses an unknown feature (bit 3); it needs a newer ArckFS";
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.incompatible = 8; }), unknown);
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.read_only_compatible = 8; }), unknown);
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.compatible = 8; }), "");
}

TEST_F(Superblock, AnUnknownCompatibleFeatureStopsOnlyTheTools) {
  const TempDirectory home;
  const std::string path = home.path() + "/pool";
  format(path, {.bytes = kMinPoolBytes});
  std::ifstream(path).read(reinterpret_cast<char*>(&copies), sizeof copies);
  for (arckfs_superblock& copy : copies) {
    copy.compatible = 8;
    copy.checksum = superblock_checksum(copy);
  }
  std::fstream(path).write(reinterpret_cast<const char*>(&copies), sizeof copies);
  Client(TempPool(Served{path})).create("f", "written");
  EXPECT_EQ(check_pool(path, {.repair = true}).failure().code, EPROTONOSUPPORT);
  EXPECT_EQ(grow_pool(path, {.bytes = 2 * kMinPoolBytes}).failure().code, EPROTONOSUPPORT);
}

TEST_F(Superblock, AnImpossibleLayoutIsRefused) {
  const std::string impossible = "the superblock describes an impossible pool";
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.geometry.journal = ~0U; }), impossible);
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.geometry.regions[0].end = 7; }), impossible);
  EXPECT_EQ(refusal([](arckfs_superblock& s) { s.persistence = 99; }), impossible);
}

TEST_F(Superblock, EitherCopyIsEnough) {
  for (const size_t lost : {0, 1}) {
    Superblocks damaged = copies;
    ++damaged.at(lost).geometry.root;
    EXPECT_EQ(choose_superblock(damaged, kMinPoolBytes)->geometry.root, copies[0].geometry.root);
    ++damaged.at(1 - lost).geometry.root;
    EXPECT_FALSE(choose_superblock(damaged, kMinPoolBytes).ok());
  }
}

}  // namespace
}  // namespace arckfs_test
