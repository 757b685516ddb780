// The attack suite: a client that lies is caught, or harms nothing but what it may write.
#include "tests/attacks/attacks.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "tests/attacks/check_switch.h"
#include "tests/attacks/device_stage.h"
#include "tests/attacks/generated.h"
#include "tests/support/seed.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {
namespace {

// In a guest the attacks run against the module. Each then takes a thousand times as long, so the
// default run makes a seeded share of them.
class Attacks : public testing::Test {
 protected:
  void SetUp() override {
    if (on_device()) Scene::make_stage = stage_on_device;
  }
  void TearDown() override { Scene::make_stage = usual_stage_; }

  static bool is_left_out(Random& random, uint64_t odds_on_device, uint64_t odds = 1) {
    return !long_run() && !random.one_in(on_device() ? odds_on_device : odds);
  }

 private:
  decltype(Scene::make_stage) usual_stage_ = Scene::make_stage;
};

class Tally {
 public:
  void add(const std::string& row) { ++counts_[row]; }
  void add(const Outcome& outcome) {
    add(outcome.rule == Rule::kNone ? "harmless" : name_of(outcome.rule));
  }
  size_t of(const std::string& row) { return counts_[row]; }

  size_t print(const char* title) const {
    size_t total = 0;
    for (const auto& [row, count] : counts_) {
      std::printf("  %-48s %7zu\n", row.c_str(), count);
      total += count;
    }
    std::printf("  %-48s %7zu\n", title, total);
    return total;
  }

 private:
  std::map<std::string, size_t> counts_;
};

Choose chooser(Random& random) {
  return [&random](uint64_t bound) { return bound != 0 ? random.below(bound) : random.next(); };
}

// What differs from a rollback to the checkpoints, but for data, which may be what the offender
// left.
std::string compare_with_checkpoint(Tree after) {
  std::erase_if(after, [](const auto& file) { return file.first.starts_with("/lost+found"); });
  for (const auto& [path, was] : Scene::before()) {
    const size_t compared = path == "/mine/small" ? was.find(':') : was.npos;
    if (after[path].substr(0, compared) != was.substr(0, compared)) return path + " differs";
  }
  return after.size() == Scene::before().size() ? "" : "a new name survived";
}

std::string judge(const Attack& attack, Scene::Ending ending, Outcome& outcome) {
  Scene scene;
  attack.run(scene);
  outcome = scene.finish(ending);
  if (!outcome.harm.empty()) return outcome.harm;
  if (outcome.rule != attack.rule) return std::string("its verdict was ") + name_of(outcome.rule);
  return attack.rule != Rule::kNone ? compare_with_checkpoint(outcome.after) : "";
}

TEST_F(Attacks, HandWritten) {
  Random random(test_seed());
  size_t count = 0;
  for (const Attack& attack : hand_written_attacks()) {
    if (is_left_out(random, 4)) continue;
    ++count;
    Outcome outcome;
    EXPECT_EQ(judge(attack, Scene::kDeath, outcome), "") << attack.name;
    if (!attack.needs_death) {
      EXPECT_EQ(judge(attack, Scene::kCommit, outcome), "") << attack.name;
    }
    std::printf("  %-38s %s\n", attack.name,
                outcome.rule == Rule::kNone ? "no effect" : name_of(outcome.rule));
  }
  std::printf("  %zu hand-written attacks\n", count);
}

TEST_F(Attacks, TheSceneItselfIsAccepted) {
  Outcome outcome = Scene().finish(Scene::kCommit);
  EXPECT_EQ(outcome.harm, "");
  EXPECT_EQ(outcome.rule, Rule::kNone);
  EXPECT_TRUE(outcome.after["/mine/newdir/inner"].ends_with(kNewText));
}

TEST_F(Attacks, WhatChecksOutIsInLostAndFoundForTheOffenderAlone) {
  Scene scene;
  const InodeNumber saved = scene.number("mine/newdir/inner");
  scene.inode("mine/new").direct[0].pages = scene.first_page("victim/secret");
  const Outcome outcome = scene.finish(Scene::kCommit);
  ASSERT_EQ(outcome.harm, "");

  const auto found_by = [&](uid_t uid) {
    Tree files;
    for (const auto& [path, text] : Visitor(*scene.stage, uid).tree()) {
      if (path.starts_with("/lost+found/uid2000-") && std::ranges::count(path, '/') == 3) {
        files[path.substr(path.rfind('/') + 1)] = text;
      }
    }
    return files;
  };
  Tree files = found_by(kAttacker);
  EXPECT_EQ(files.size(), 2U);  // and the link, but not the file with the stolen page
  EXPECT_TRUE(files[std::to_string(saved) + "-inner"].ends_with(kNewText));
  EXPECT_TRUE(found_by(kVictim).empty());
}

TEST_F(Attacks, ARollbackLeavesAMovedFileWithOneName) {
  Scene scene;
  scene.attacker->root.rename("mine/small", scene.attacker->root, "other/small").value();
  scene.inode("mine").spare[0] = 1;
  const Outcome outcome = scene.finish(Scene::kCommit);
  EXPECT_EQ(outcome.harm, "");
  EXPECT_EQ(compare_with_checkpoint(outcome.after), "");
}

TEST_F(Attacks, APageKeepsNothingOfItsPastBeyondTheEndOfAFile) {
  Scene scene;
  const PageNumber number = scene.first_page("mine/new");
  std::fill_n(&scene.pool().at<char>(number) + kNewText.size(), kPageBytes - kNewText.size(), 'p');
  const std::span page(&scene.seen().at<char>(number), kPageBytes);
  ASSERT_EQ(scene.finish(Scene::kCommit).harm, "");
  EXPECT_EQ(std::ranges::count(page, '\0'), kPageBytes - kNewText.size());
}

TEST_F(Attacks, EveryFieldSingly) {
  Random random(test_seed());
  Tally tally;
  size_t fields = 1;
  for (size_t field = 0; field < fields; ++field) {
    for (size_t way = 0; way < Arsenal::kWays; ++way) {
      if (field + way != 0 && is_left_out(random, 200, 4)) continue;
      Scene scene;
      const Arsenal arsenal(scene);
      fields = arsenal.fields().size();
      arsenal.corrupt(arsenal.fields()[field], way, chooser(random));
      const Outcome outcome = scene.finish(random.pick({Scene::kCommit, Scene::kDeath}));
      ASSERT_EQ(outcome.harm, "") << arsenal.fields()[field].name << ", way " << way;
      if (outcome.rule != Rule::kNone) {
        ASSERT_EQ(compare_with_checkpoint(outcome.after), "") << arsenal.fields()[field].name;
      }
      tally.add(outcome);
    }
  }
  std::printf("  %zu fields\n", fields);
  EXPECT_GT(tally.print("single corruptions"), scaled(on_device() ? 0 : 450, 2000));
}

void run_many(const char* title, size_t count, void (Arsenal::*attack)(const Choose&) const) {
  Random random(test_seed());
  Tally tally;
  const size_t rounds = on_device() ? scaled(count / 100, count / 2) : scaled(count, 20 * count);
  for (size_t round = 0; round < rounds; ++round) {
    Scene scene;
    (Arsenal(scene).*attack)(chooser(random));
    const Outcome outcome = scene.finish(Scene::kDeath);
    ASSERT_EQ(outcome.harm, "") << "round " << round;
    tally.add(outcome);
  }
  tally.print(title);
}

TEST_F(Attacks, FieldsInCombination) {
  run_many("combinations", 500, &Arsenal::corrupt_some_fields);
}
TEST_F(Attacks, RearrangedNames) { run_many("rearrangements", 500, &Arsenal::rearrange_names); }
TEST_F(Attacks, ForgedLogs) { run_many("forged logs", 250, &Arsenal::forge_log); }
TEST_F(Attacks, GarbageRequests) {
  run_many("runs of garbage requests", 250, &Arsenal::send_requests);
}

TEST(Repair, AnyDamageEndsInACleanPoolOrARefusal) {
  Random random(test_seed());
  Tally tally;
  for (size_t round = 0; round < scaled(500, 20'000); ++round) {
    std::string result;
    ASSERT_EQ(damage_and_repair(chooser(random), result), "") << "round " << round;
    tally.add(result);
  }
  tally.print("damaged pools");
  EXPECT_GT(tally.of("repaired"), tally.of("refused"));
}

TEST(Repair, FilesCutOffByDamageAreInLostAndFoundForTheirOwner) {
  Scene scene;
  const PageNumber wiped = scene.first_page("victim");
  const std::span memory = scene.memory();
  ASSERT_EQ(scene.finish(Scene::kCommit).harm, "");
  scene.stage->reap();
  scene.stage.reset();
  std::ranges::fill(memory.subspan(wiped * kPageBytes, kPageBytes), std::byte{0xff});

  Result<FsckReport> report =
      check_memory(memory.data(), *reinterpret_cast<const arckfs_superblock*>(memory.data()),
                   Persistence::kVolatile, {true, nullptr});
  ASSERT_TRUE(report.ok()) << report.failure().cause;
  EXPECT_TRUE(report->repaired);
  EXPECT_EQ(report->files_in_lost_and_found, 2U);  // the secret, and inner with its file
  scene.stage = std::move(*Rig::open(memory));
  const auto secrets_seen_by = [&](uid_t uid) {
    return std::ranges::count_if(Visitor(*scene.stage, uid).tree(), [](const auto& file) {
      return file.first.starts_with("/lost+found") &&
             file.second.find("secret") != std::string::npos;
    });
  };
  EXPECT_EQ(secrets_seen_by(kVictim), 2);
  EXPECT_EQ(secrets_seen_by(kAttacker), 0);
}

TEST(Repair, ADamagedBitmapGivesAwayNoPageInUse) {
  Scene scene;
  ASSERT_EQ(scene.finish(Scene::kCommit).harm, "");
  arckfs_tables& tables = scene.tables();
  std::fill_n(tables.bitmaps[ARCKFS_MAP_USED], tables.end / 64, 0);
  tables.set_bits[ARCKFS_MAP_USED] = 0;
  tables.cursor = tables.usable;

  const Visitor administrator(*scene.stage, 0);
  administrator.write("large", std::string(1 << 20, 'x'));
  administrator.root.commit().value();
  Tree after = administrator.tree();
  for (const char* path : {"/victim/secret", "/victim/inner/deep", "/other/file"}) {
    EXPECT_EQ(after[path], Scene::before().at(path));
  }
}

TEST(Repair, ANamedFileWithNoLinksGivesAnErrorAndNoEndlessRetry) {
  Scene scene;
  const InodeNumber inode = scene.number("public/notice");
  ASSERT_EQ(scene.finish(Scene::kCommit).harm, "");
  scene.tables().inodes[inode].links = 0;
  EXPECT_EQ(Visitor(*scene.stage, 0).root.open("public/notice", O_RDONLY).error(), EIO);
}

TEST(Repair, AShadowOutsideThePoolGivesAnErrorAndIsNotWritten) {
  Scene scene;
  arckfs_entry& entry = scene.inode("mine/new").direct[0];
  entry.pages |= join_halves(0, scene.pool().end());
  EXPECT_EQ(scene.attacker->root.open("mine/new", O_RDWR)->pwrite("x", 1, 1).error(), EIO);
}

TEST(Repair, AFileOutlivesDamageToItsEntriesInTheTableOfOwners) {
  Scene scene;
  const InodeNumber inode = scene.number("victim/secret");
  const PageNumber data = scene.first_page("victim/secret");
  const InodeNumber other = scene.number("mine");
  const std::span memory = scene.memory();
  ASSERT_EQ(scene.finish(Scene::kCommit).harm, "");
  scene.stage->reap();
  scene.tables().owners[inode].owner = other;
  scene.tables().owners[data].role = ARCKFS_INODE;
  scene.stage.reset();

  ASSERT_TRUE(check_memory(memory.data(),
                           *reinterpret_cast<const arckfs_superblock*>(memory.data()),
                           Persistence::kVolatile, {true})
                  ->repaired);
  scene.stage = std::move(*Rig::open(memory));
  EXPECT_EQ(Visitor(*scene.stage, 0).tree()["/victim/secret"],
            Scene::before().at("/victim/secret"));
}

// With a lease damaged, recovery gives up, and the attacker's new file is taken as it stands.
TEST(Repair, ANewFileInheritsNothingFromTheLastFileInItsPage) {
  Scene scene;
  const InodeNumber inode = scene.number("mine/new");
  arckfs_inode_record& stale = scene.tables().inodes[inode];
  stale = scene.tables().inodes[scene.number("victim/secret")];
  stale.mode |= S_ISUID | S_IXOTH;
  scene.inode("mine/new").head.generation = stale.generation;
  scene.tables().leases[0].client = ARCKFS_MAX_CLIENTS;
  const Mapping copy = Mapping::of_zeros(scene.memory().size());
  std::ranges::copy(scene.memory(), copy.base());

  ASSERT_TRUE(check_memory(copy.base(), *reinterpret_cast<const arckfs_superblock*>(copy.base()),
                           Persistence::kVolatile, {true})
                  ->repaired);
  const std::unique_ptr<Rig> rig = std::move(*Rig::open({copy.base(), copy.bytes()}));
  EXPECT_EQ(rig->tables().inodes[inode].uid, kAttacker);
  EXPECT_EQ(rig->tables().inodes[inode].mode, S_IFREG | 0600U);
}

// ---- Mutants: without any one of the verifier's checks, some attack gets a wrong verdict. ----

using Check = std::pair<std::string, int>;
std::map<Check, std::vector<const Attack*>> attacks_caught_by;
const Attack* running = nullptr;
Check disabled;

size_t checks_in_the_source() {
  size_t count = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(ARCKFS_VERIFIER_SOURCE)) {
    std::ifstream source(file.path());
    for (std::string line; file.path().extension() == ".cc" && std::getline(source, line);) {
      count += line.find("ARCKFS_REQUIRE(") != line.npos ? 1 : 0;
    }
  }
  return count;
}

// In a child, since the verifier may now crash or loop.
bool survives(const Check& check, const Attack& attack) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit second{1, 1};
    setrlimit(RLIMIT_CPU, &second);
    disabled = check;
    check_is_disabled = [](Site site) { return Check(site.file, site.line) == disabled; };
    Outcome outcome;
    try {
      _exit(judge(attack, Scene::kDeath, outcome).empty() ? 0 : 1);
    } catch (const std::system_error&) {
      _exit(1);
    }
  }
  int status = 0;
  return waitpid(child, &status, 0) != child || status == 0;
}

TEST(Mutants, EveryCheckIsNeeded) {
  check_is_disabled = [](Site site) {
    attacks_caught_by[{site.file, site.line}].push_back(running);
    return false;
  };
  for (const Attack& attack : hand_written_attacks()) {
    running = &attack;
    Outcome outcome;
    judge(attack, Scene::kDeath, outcome);
  }
  check_is_disabled = nullptr;

  EXPECT_EQ(attacks_caught_by.size(), checks_in_the_source()) << "no attack reaches some check";
  for (const auto& caught : attacks_caught_by) {
    EXPECT_FALSE(std::ranges::all_of(
        caught.second, [&](const Attack* attack) { return survives(caught.first, *attack); }))
        << "nothing fails without the check at " << caught.first.first << ":"
        << caught.first.second;
  }
  std::printf("  %zu checks, each disabled in turn\n", attacks_caught_by.size());
}

}  // namespace
}  // namespace arckfs_test
