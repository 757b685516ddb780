// KVFS, FPFS and their table under racing threads and clients.
#include "customfs/cache.h"
#include "tests/customfs/scene.h"
#include "tests/library/concurrent/race.h"

namespace arckfs_test {
namespace {

// A base that comes before Race, so that all of its clients are on FPFS.
struct OnFpfs {
  OnFpfs() { setenv("ARCKFS_LIBFS", "fpfs", 1); }
};

struct CustomRace : OnFpfs, Race {};

INSTANTIATE_TEST_SUITE_P(As, CustomRace, Race::both_ways(), Race::names());

// Its first byte says what all the rest should be.
std::string value_for(uint8_t mark) {
  return static_cast<char>(mark) + pattern(mark, mark % 8 == 0 ? 200 * mark : 9 * mark);
}

TEST_P(CustomRace, AGetSeesAWholeValueOrNone) {
  const uint64_t seed = test_seed();
  const arck::Kv shared = store_at(host(), "/");
  std::atomic<int> values_read = 0;
  race([&](const Client& client, int racer) {
    const arck::Kv own = store_at(client, "/");
    const arck::Kv& kv = &client == &host() ? shared : own;
    Random random(seed + racer);
    for (int round = 0; round < rounds(&client == &host() ? 4000 : 250); ++round) {
      const std::string key = random.pick({"a", "b"});
      if (random.one_in(3)) {
        ASSERT_OK(kv.set(key, value_for(random.next())));
      } else if (random.one_in(10)) {
        const int error = kv.remove(key).error();
        ASSERT_TRUE(error == 0 || error == ENOENT) << error_name(error);
      } else if (const auto value = kv.get(key); value.error() != ENOENT) {
        ASSERT_OK(value);
        ASSERT_TRUE(value.value() == value_for(value.value()[0])) << value->size() << " bytes";
        ++values_read;
      }
    }
  });
  EXPECT_GT(values_read, 0);
}

TEST_P(CustomRace, AGetIsNeverOlderThanASetThatHasReturned) {
  ASSERT_OK(store_at(host(), "/").set("count", "0"));
  std::atomic<int> done = 0;
  const int last = rounds(GetParam() == Sharing::kOneClient ? 2000 : 60);
  race([&](const Client& client, int racer) {
    const arck::Kv kv = store_at(client, "/");
    for (int known = 0; known < last && !HasFailure(); known = done) {
      if (racer == 0) {
        if (known % 2 == 0) {
          ASSERT_OK(kv.set("count", std::to_string(known + 1)));
        } else {
          ASSERT_OK(kv.set("next", std::to_string(known + 1)));
          ASSERT_OK(client.root().rename("next", client.root(), "count"));
        }
        ++done;
      } else {
        const auto value = kv.get("count");
        ASSERT_OK(value);
        ASSERT_GE(std::stoi(value.value()), known);
      }
    }
  });
}

TEST_P(CustomRace, APathNeverOutlivesARenameThatHasReturned) {
  for (const char* directory : {"top", "top/0", "top/0/inner"}) host().mkdir(directory);
  host().create("top/0/inner/file");
  const auto name = [](int number) { return "top/" + std::to_string(number); };
  std::atomic<int> done = 0;
  const int last = rounds(GetParam() == Sharing::kOneClient ? 2000 : 60);
  race([&](const Client& client, int racer) {
    const arck::File& root = client.root();
    for (int known = 0; known < last && !HasFailure(); known = done) {
      if (racer == 0) {
        ASSERT_OK(root.rename(name(known), root, name(known + 1)));
        ++done;
      } else {
        ASSERT_FALSE(client.exists(name(known - 1) + "/inner/file"));
        client.exists(name(known) + "/inner/file");  // so that FPFS remembers it
      }
    }
  });
}

TEST(CacheRace, AHitIsOneWritersValueForThatKey) {
  using Value = std::array<uint64_t, 16>;
  const auto cache = std::make_unique<arckfs_customfs::Cache<1, Value, 8>>();
  const uint64_t seed = test_seed();
  std::atomic<int> hits = 0;
  const auto use = [&](uint64_t racer) {
    Random random(seed + racer);
    for (uint64_t round = scaled(100000, 1000000); round > 0; --round) {
      const uint64_t key = random.below(12);
      Value value{};
      if (random.one_in(2)) {
        value.fill(random.next() << 8 | key);
        cache->offer({{key}, "name"}, value);
      } else if (cache->find({{key}, "name"}, value)) {
        ASSERT_EQ(value[0] & 0xff, key);
        ASSERT_EQ(std::ranges::count(value, value[0]), std::ssize(value));
        ++hits;
      }
    }
  };
  { const std::array racers{std::jthread(use, 0), std::jthread(use, 1), std::jthread(use, 2)}; }
  EXPECT_GT(hits, 0);
}

}  // namespace
}  // namespace arckfs_test
