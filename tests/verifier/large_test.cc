// What the verifier keeps for large files, and what it does when their writers misbehave.
#include <gtest/gtest.h>

#include "corestate/views/name_index.h"
#include "tests/attacks/scene.h"

namespace arckfs_test {
namespace {

// The attacker has made a large directory and a large file, which have been adopted.
class Large : public testing::Test {
 protected:
  static std::string name(int number) { return "mine/wide/" + std::to_string(number) + kLongName; }

  Large() {
    root.mkdir("mine/wide").value();
    for (int number = 0; number < 200; ++number)
      root.link("other/file", root, name(number)).value();
    for (off_t leaf = 1; leaf <= 20; ++leaf) scene.attacker->write("mine/long", "x", leaf << 20);
    settle("mine").value();
    settle("mine/wide").value();
  }

  arck::Result<void> settle(const std::string& path) { return root.open(path, O_RDONLY)->commit(); }
  Rule last_rule() {
    return static_cast<Rule>(arckfs_rollback_of_age(&scene.stage->state(), 0)->rule);
  }
  size_t checkpointed_pages() {
    return std::ranges::count(std::span(scene.tables().owners, scene.tables().end),
                              ARCKFS_CHECKPOINT, &arckfs_owner::role);
  }
  arckfs_entry& entry_of_long(off_t leaf) {
    return *run_at(scene.pool(), scene.inode("mine/long"), (leaf << 20) / kPageBytes).entries;
  }
  NameIndex index() { return NameIndex::of(scene.pool(), scene.number("mine/wide")).value(); }

  Scene scene;
  const arck::File& root = scene.attacker->root;
};

TEST_F(Large, ACheckpointIsOnePage) {
  const size_t before = checkpointed_pages();
  const arckfs_entry& untouched = entry_of_long(3);
  const arckfs_entry& original = entry_of_long(7);
  scene.attacker->write("mine/long", "y", 7 << 20);
  root.unlink(name(100)).value();
  EXPECT_EQ(checkpointed_pages(), before + 2);
  EXPECT_EQ(&entry_of_long(3), &untouched);
  EXPECT_NE(&entry_of_long(7), &original);
  EXPECT_EQ(original.map, 0U);
}

TEST_F(Large, ARollbackBringsBackTheOriginalPages) {
  scene.attacker->write("mine/long", "y", 7 << 20);
  (&entry_of_long(7))[1].pages = scene.first_page("victim/secret");
  EXPECT_EQ(settle("mine/long").error(), EUCLEAN);
  EXPECT_EQ(last_rule(), Rule::kForeignPage);
  char byte = 0;
  root.open("mine/long", O_RDONLY)->pread(&byte, 1, 7 << 20).value();
  EXPECT_EQ(byte, 'x');
  EXPECT_EQ(scene.finish(Scene::kDeath).harm, "");
}

TEST_F(Large, AnEmptyLeafPastADirectorysEndHarmsNoLaterWriter) {
  root.unlink(name(0)).value();
  scene.inode("mine/wide").subtrees[5] = scene.granted_page();
  settle("mine/wide").value();
  root.unlink(name(1)).value();
  EXPECT_TRUE(settle("mine/wide"));
}

TEST_F(Large, ANameInAnUntouchedPageCannotBeRepeated) {
  const std::string fresh = "199" + std::string(kLongName.size(), 'f');
  scene.attacker->write("mine/wide/" + fresh, "");
  const Record record = scene.record("mine/wide/" + fresh);
  const std::string repeated = "100" + kLongName;
  spread_name(record.line, repeated,
              [](char* to, std::string_view part) { part.copy(to, part.size()); });
  record.line->word = CommitWord::make(Name(repeated), record.word.inode(), S_IFREG).bits;
  EXPECT_EQ(settle("mine/wide").error(), EUCLEAN);
  EXPECT_EQ(last_rule(), Rule::kDuplicateName);
  EXPECT_EQ(scene.finish(Scene::kDeath).harm, "");
}

TEST_F(Large, ALogCannotStoreToAPageWithNoCheckpoint) {
  scene.attacker->write("mine/long", "y", 7 << 20);
  const uint64_t offset = scene.pool().offset_of(&entry_of_long(3));
  scene.forge_log({{uint64_t{8} << 48 | offset, scene.first_page("victim/secret")}});
  EXPECT_EQ(scene.finish(Scene::kDeath).harm, "");
}

TEST_F(Large, AStrayStoreIsFoundByItsChecksumEvenAfterThePageIsCopied) {
  entry_of_long(3).pages = 0;
  scene.attacker->write("mine/long", "y", (3 << 20) + kPageBytes);
  settle("mine/long").value();
  const PageNumber copy = scene.pool().page_at(&entry_of_long(3));
  EXPECT_NE(scene.tables().owners[copy].checksum, page_checksum(&scene.pool().at(copy)));
  scene.finish(Scene::kDeath);
  EXPECT_EQ(std::ranges::count_if(scene.stage->fsck().problems,
                                  [](const std::string& problem) {
                                    return problem.find("checksum") != problem.npos;
                                  }),
            1);
}

TEST_F(Large, TheIndexKeepsNothingOfARemovedName) {
  const auto slots_with = [&](const std::string& removed) {
    const NameIndex names = index();
    int count = 0;
    for (uint64_t slot = 0; slot < names.slot_count(); ++slot)
      count += high_half(*names.slot(slot)) == names.hash(removed) ? 1 : 0;
    return count;
  };
  EXPECT_EQ(slots_with("100" + kLongName), 1);
  root.unlink(name(100)).value();
  settle("mine/wide").value();
  EXPECT_EQ(slots_with("100" + kLongName), 0);
}

TEST_F(Large, AnIncompleteIndexIsPassedByAndThenRebuilt) {
  *index().slot(index().hash("100" + kLongName)) = 0;
  NameIndex::root_of(scene.pool(), scene.number("mine/wide"))->complete = 0;
  const Visitor newcomer(*scene.stage, kAttacker);
  for (int number = 0; number < 200; ++number) EXPECT_TRUE(newcomer.root.stat(name(number)));
  root.unlink(name(0)).value();
  settle("mine/wide").value();
  EXPECT_TRUE(index().find(Name("100" + kLongName)).record);
}

TEST_F(Large, FsckFindsADamagedIndex) {
  *index().slot(index().hash("100" + kLongName)) = 0;
  EXPECT_NE(scene.finish(Scene::kDeath).harm.find("name index"), std::string::npos);
}

}  // namespace
}  // namespace arckfs_test
