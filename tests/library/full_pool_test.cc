// A full pool refuses cleanly, still overwrites and deletes, and gives freed space to anyone.
#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

// Makes empty files until that fails too, and returns how many.
size_t fill_with_names(const Client& client, const std::string& prefix) {
  for (size_t count = 0;; ++count) {
    const auto made = client.root().mknod(prefix + std::to_string(count), S_IFREG | 0600);
    if (made) continue;
    EXPECT_FAILS(made, ENOSPC);
    return count;
  }
}

enum class Who { kTheFiller, kAnOlderClient, kANewClient };

struct FullPool : TwoClients, testing::WithParamInterface<Who> {
  void SetUp() override {
    one.mkdir("d");
    one.mkdir("d/empty");
    one.mkdir("crumbs");
    one.create("d/f", original);
    filled = fill(one, "filler");
    fill_with_names(one, "crumbs/");
    if (GetParam() == Who::kANewClient) newcomer.emplace(pool);
  }

  const Client& client() const {
    if (newcomer) return *newcomer;
    return GetParam() == Who::kTheFiller ? one : two;
  }

  const std::string original = pattern(1, 6 * kMiB);
  int64_t filled = 0;
  std::optional<Client> newcomer;
};

INSTANTIATE_TEST_SUITE_P(Space, FullPool,
                         testing::Values(Who::kTheFiller, Who::kAnOlderClient, Who::kANewClient),
                         named({"Filler", "Older", "New"}));

TEST_P(FullPool, AFailedWriteChangesNothing) {
  const arck::File file = client().open("d/f");
  const std::string data = pattern(2, 8 * kMiB);
  EXPECT_FAILS(file.write(data.data(), data.size()), ENOSPC);
  EXPECT_FAILS(file.pwrite(data.data(), data.size(), 6 * kMiB - 100), ENOSPC);
  EXPECT_FAILS(file.pwrite(data.data(), data.size(), 200 * kGiB), ENOSPC);
  EXPECT_FAILS(file.fallocate(0, 5 * kMiB, 9 * kMiB), ENOSPC);
  EXPECT_EQ(file.lseek(0, SEEK_CUR).value(), 0);
  EXPECT_TRUE(contents(file) == original);
  EXPECT_TRUE(Client(pool).read("d/f") == original);
}

TEST_P(FullPool, ANewNameIsMadeWhollyOrNotAtAll) {
  const arck::File& root = client().root();
  Names expected{"empty", "f"};
  int refusals = 0;
  const auto tally = [&](const std::string& name, int error) {
    if (error == 0) expected.push_back(name);
    if (error != 0) ++refusals;
    EXPECT_TRUE(error == 0 || error == ENOSPC) << name << ": " << error_name(error);
    return error == 0;
  };
  nlink_t links = 1;
  for (int i = 0; i < 40; ++i) {
    const std::string name = std::to_string(i) + std::string(240, 'n');
    tally(name + "dir", root.mkdir("d/" + name + "dir").error());
    tally(name + "file", root.open("d/" + name + "file", O_WRONLY | O_CREAT).error());
    tally(name + "symlink", root.symlink(std::string(4000, 't'), "d/" + name + "symlink").error());
    if (tally(name + "link", root.link("d/f", root, "d/" + name + "link").error())) ++links;
  }
  const std::string moved(255, 'm');
  EXPECT_NE(tally(moved, root.rename("filler", root, "d/" + moved).error()), two.exists("filler"));

  EXPECT_GT(refusals, 0);
  std::ranges::sort(expected);
  EXPECT_EQ(Client(pool).list("d"), expected);
  EXPECT_EQ(two.stat("d/f").st_nlink, links);
}

TEST_P(FullPool, OverwritingWorksAgainAndAgain) {
  const arck::File file = client().open("d/f");
  const arck::File filler = client().open("filler");
  std::string expected = original;
  Random random(test_seed());
  for (int i = 0; i < 60; ++i) {
    const std::string data = pattern(random.next(), random.pick<size_t>({1, 5000, kMiB}));
    const size_t offset = random.below(expected.size() - data.size());
    write_at(file, static_cast<off_t>(offset), data);
    expected.replace(offset, data.size(), data);
    write_at(filler, static_cast<off_t>(random.below(static_cast<uint64_t>(filled - kMiB))), data);
  }
  EXPECT_TRUE(Client(pool).read("d/f") == expected);
}

TEST_P(FullPool, ALargerOverwriteHappensWhollyOrNotAtAll) {
  const std::string data = pattern(2, original.size() - 1);
  const int error = client().open("d/f").pwrite(data.data(), data.size(), 1).error();
  EXPECT_TRUE(error == 0 || error == ENOSPC) << error_name(error);
  EXPECT_TRUE(two.read("d/f") == (error == 0 ? original.front() + data : original));
}

TEST_P(FullPool, TruncatingMakesRoom) {
  ASSERT_OK(client().open("d/f").truncate(100));
  EXPECT_GT(fill(client(), "again"), 5 * kMiB);
  EXPECT_EQ(two.read("d/f"), original.substr(0, 100));
}

TEST_P(FullPool, RemovingMakesRoom) {
  ASSERT_OK(client().root().unlink("d/empty", AT_REMOVEDIR));
  ASSERT_OK(client().root().unlink("filler"));
  EXPECT_GT(fill(client(), "again"), filled - kMiB);
}

TEST_P(FullPool, RenamingOverAFileMakesRoom) {
  ASSERT_OK(client().root().rename("d/f", client().root(), "filler"));
  EXPECT_GT(fill(client(), "again"), filled - kMiB);
  EXPECT_TRUE(two.read("filler") == original);
}

using Space = TwoClients;

TEST_F(Space, MostOfA64MiBPoolHoldsData) { EXPECT_GT(fill(one, "f"), 54 * kMiB); }

TEST_F(Space, WhatAnIdleClientFreedReachesOthers) {
  const int64_t filled = fill(one, "f");
  ASSERT_OK(one.root().unlink("f"));
  EXPECT_GT(fill(two, "g"), filled - kMiB);
  ASSERT_OK(two.open("g").truncate(0));
  EXPECT_GT(fill(one, "h"), filled - kMiB);
}

TEST_F(Space, AnUnlinkedFileKeepsItsPagesUntilItsLastCloseOrKill) {
  const int64_t filled = fill(one, "f");
  arck::File file = one.open("f");
  ASSERT_OK(two.root().unlink("f"));
  const std::string data = pattern(1, 8 * kMiB);
  const auto try_to_write = [&] {
    const auto probe = two.root().open("probe", O_WRONLY | O_CREAT);
    return probe ? probe->pwrite(data.data(), data.size(), 0).error() : probe.error();
  };
  EXPECT_EQ(try_to_write(), ENOSPC);

  Child heir([] { pause(); });
  ASSERT_OK(file.close());
  EXPECT_EQ(try_to_write(), ENOSPC);
  heir.kill();
  EXPECT_GT(fill(two, "probe"), filled - kMiB);
}

TEST_F(Space, PreallocatedPagesCanBeWrittenWhenNoOthersAreLeft) {
  const arck::File file = one.create("f");
  ASSERT_OK(file.fallocate(FALLOC_FL_KEEP_SIZE, 0, 8 * kMiB));
  fill(two, "filler");
  for (int i = 0; i < 8; ++i) write_next(file, pattern(1, kMiB));
  EXPECT_EQ(two.stat("f").st_size, 8 * kMiB);
}

TEST(SmallestPool, LosesNoSpaceByFillingAndEmptying) {
  const TempPool pool({.bytes = 16 * kMiB});
  std::vector<uint64_t> used;
  for (int round = 0; round < 3; ++round) {
    {
      const Client maker(pool);
      const Client remover(pool);
      maker.mkdir("d");
      EXPECT_GT(fill(maker, "d/data"), 8 * kMiB);
      ASSERT_OK(remover.root().unlink("d/data"));
      EXPECT_GT(fill_with_names(maker, "d/"), 2000U);
      for (const std::string& name : remover.list("d"))
        ASSERT_OK(remover.root().unlink("d/" + name));
      ASSERT_OK(remover.root().unlink("d", AT_REMOVEDIR));
    }
    used.push_back(pool.expect_clean());
  }
  EXPECT_EQ(used.back(), used.front());
}

}  // namespace
}  // namespace arckfs_test
