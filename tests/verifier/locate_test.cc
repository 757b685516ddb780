// Paths for inodes, in a pool that is sound, being written, or damaged.
#include "verifier/ops/locate.h"

#include <gtest/gtest.h>

#include "tests/attacks/scene.h"
#include "tests/support/geometry.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

class Locate : public testing::Test {
 protected:
  std::string path_of(InodeNumber inode) {
    return locate(scene.pool(), geometry, inode).value_or("nowhere");
  }
  InodeNumber number(const std::string& path) { return scene.number(path.substr(1)); }

  Scene scene;
  const arckfs_geometry geometry = plan_geometry(kMinPoolBytes);
};

TEST_F(Locate, FindsEveryVerifiedFile) {
  EXPECT_EQ(path_of(scene.pool().root()), "/");
  ASSERT_GT(Scene::before().size(), 10U);
  for (const auto& [path, about] : Scene::before()) EXPECT_EQ(path_of(number(path)), path);
}

TEST_F(Locate, FindsNothingForAnyOtherPage) {
  size_t found = 0;
  for (PageNumber page = kNoPage; page <= scene.pool().end(); ++page)
    found += path_of(inode_in(page)) != "nowhere";
  EXPECT_EQ(found, Scene::before().size() + 1);
  EXPECT_EQ(path_of(arckfs_internal::InodeNumber{UINT32_MAX}), "nowhere");
}

TEST_F(Locate, ANameCountsOnceItIsVerified) {
  const InodeNumber small = number("/mine/small");
  const InodeNumber fresh = number("/mine/newdir/inner");
  const arck::File& root = scene.attacker->root;
  root.rename("mine/small", root, "other/\xff\n").value();
  EXPECT_EQ(path_of(small), "/mine/small");
  EXPECT_EQ(path_of(fresh), "nowhere");

  root.open("mine", O_RDONLY)->commit().value();
  EXPECT_EQ(path_of(small), "/other/\xff\n");
  EXPECT_EQ(path_of(fresh), "/mine/newdir/inner");
}

TEST_F(Locate, ALoopOfParentsEnds) {
  const InodeNumber outer = number("/victim");
  const InodeNumber inner = number("/victim/inner");
  scene.add_name("victim", "self", outer, S_IFDIR);
  scene.tables().inodes[outer].parent = outer;
  EXPECT_EQ(path_of(inner), "nowhere");
}

TEST_F(Locate, ReadsOnlySoManyDirectoryPages) {
  const std::array above{number("/"), number("/victim"), number("/victim/inner")};
  const InodeNumber moved = number("/shared");
  scene.add_name("victim/inner", "moved", moved, S_IFDIR);
  scene.tables().inodes[moved].parent = above.back();
  // Each directory on the way gets that many empty pages before its names.
  const auto path_past = [&, empty = arckfs_entry{scene.granted_page(), 0}](PageIndex pages) {
    for (const InodeNumber directory : above) {
      auto& inode = scene.pool().inode_page(directory);
      arckfs_entry names{};
      for (PageIndex index = 0; index <= pages; ++index) {
        arckfs_internal::Run run{};
        while ((run = run_at(scene.pool(), inode, index)).entries == nullptr) {
          *run.missing = scene.granted_page();
        }
        if (run.entries->pages != 0 && run.entries->pages != empty.pages) names = *run.entries;
        *run.entries = index < pages ? empty : names;
      }
    }
    return path_of(moved);
  };
  EXPECT_EQ(path_past(kLocateDirectoryPages / 3 - 1), "/victim/inner/moved");
  EXPECT_EQ(path_past(kLocateDirectoryPages / 3), "nowhere");
}

TEST_F(Locate, GivesAWellFormedPathOrNoneWhateverThePoolHolds) {
  Random random(test_seed());
  std::vector<InodeNumber> inodes;
  for (const auto& [path, about] : Scene::before()) inodes.push_back(number(path));
  const std::span words(&scene.pool().at<uint32_t>(kNoPage), kMinPoolBytes / sizeof(uint32_t));
  std::vector<uint32_t*> in_use;
  for (uint32_t& word : words) {
    const PageNumber page = scene.pool().page_at(&word);
    if (word != 0 && (page >= geometry.owners || scene.pool().usable(page)) &&
        scene.tables().owners[page].role != ARCKFS_DATA) {
      in_use.push_back(&word);
    }
  }

  size_t lost = 0;
  for (uint64_t round = scaled(1000, 100'000); round != 0; --round) {
    std::map<uint32_t*, uint32_t> originals;
    for (uint64_t count = random.between(1, 40); count != 0; --count) {
      uint32_t* const word = random.pick(in_use);
      originals.emplace(word, *word);
      *word = random.one_in(2) ? *random.pick(in_use) : random.next() >> random.below(64);
    }
    const std::optional<std::string> path = locate(scene.pool(), geometry, random.pick(inodes));
    for (const auto& [word, original] : originals) *word = original;

    lost += !path;
    if (!path) continue;
    ASSERT_TRUE(path->starts_with('/') && path->size() < PATH_MAX) << *path;
    ASSERT_EQ(path->find("//"), path->npos) << *path;
    ASSERT_EQ(path->find('\0'), path->npos) << *path;
  }
  EXPECT_GT(lost, 0U);
}

}  // namespace
}  // namespace arckfs_test
