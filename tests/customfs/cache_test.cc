// The table under KVFS and FPFS may forget, but is never wrong.
#include "customfs/cache.h"

#include <gtest/gtest.h>

#include <memory>

namespace arckfs_test {
namespace {

// One set, so that many keys must share a tag.
using Tiny = arckfs_customfs::Cache<1, uint64_t, 8>;

struct Cache : testing::Test {
  // All with one hash, so that only the comparison can tell them apart.
  static Tiny::Key colliding(uint64_t scope, std::string_view name) {
    Tiny::Key key({scope}, name);
    key.hash = 0;
    return key;
  }

  std::unique_ptr<Tiny> cache = std::make_unique<Tiny>();
  uint64_t found = 0;
};

TEST_F(Cache, EveryByteOfAKeyCounts) {
  for (size_t bytes = 1; bytes <= Tiny::kLongestName; ++bytes) {
    std::string name(bytes, 'x');
    cache->offer(colliding(1, name), bytes);
    ASSERT_TRUE(cache->find(colliding(1, name), found));
    ASSERT_EQ(found, bytes);
    ASSERT_FALSE(cache->find(colliding(2, name), found));
    ASSERT_FALSE(cache->find(colliding(1, name + 'x'), found));
    ASSERT_FALSE(cache->find(colliding(1, name.substr(1)), found));
    for (char& byte : name) {
      byte = 'y';
      ASSERT_FALSE(cache->find(colliding(1, name), found)) << name;
      byte = 'x';
    }
  }
}

TEST_F(Cache, ANameTooLongIsNotKept) {
  const std::string name(Tiny::kLongestName + 1, 'x');
  cache->offer({{0}, name}, 1);
  EXPECT_FALSE(cache->find({{0}, name}, found));
}

TEST_F(Cache, AFullOneKeepsTheLatestKeys) {
  constexpr uint64_t kKeys = 1000;
  for (uint64_t i = 0; i < kKeys; ++i) cache->offer({{i}, "name"}, i);
  for (uint64_t i = 0; i < kKeys; ++i) {
    const bool kept = cache->find({{i}, "name"}, found);
    ASSERT_EQ(kept, i >= kKeys - 8) << i;
    ASSERT_TRUE(!kept || found == i);
  }
}

}  // namespace
}  // namespace arckfs_test
