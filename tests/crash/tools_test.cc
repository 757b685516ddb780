// Power cuts inside mkfs, grow, a migration, fsck --repair, and the opening and stopping of a pool.
#include <gtest/gtest.h>

#include <set>

#include "admin/grow/grow.h"
#include "admin/migrate/migrate.h"
#include "admin/mkfs/blank.h"
#include "admin/mkfs/mkfs.h"
#include "admin/storage/copies.h"
#include "corestate/views/directory.h"
#include "tests/attacks/damage.h"
#include "tests/crash/explorer.h"
#include "tests/crash/operations.h"
#include "tests/crash/released.h"
#include "tests/crash/wrecks.h"
#include "tests/support/geometry.h"

namespace arckfs_test {
namespace {

namespace product = arckfs_internal;
constexpr product::Persistence kMode = product::Persistence::kVolatile;

product::Result<arckfs_superblock> superblock_of(const Memory& memory) {
  return product::choose_superblock(
      *reinterpret_cast<const product::Superblocks*>(memory.bytes().data()), memory.bytes().size());
}

product::admin::FsckReport fsck(Memory& memory, bool repair) {
  product::Result<arckfs_superblock> superblock = superblock_of(memory);
  if (!superblock.ok()) throw Violation("it does not open: " + superblock.failure().cause);
  memory.record_next();
  product::Result<product::admin::FsckReport> report =
      check_memory(memory.bytes().data(), *superblock, kMode,
                   {repair, nullptr, [&](uint32_t page) { return memory.is_zero(page); }});
  if (!report.ok()) throw Violation("fsck failed: " + report.failure().cause);
  return std::move(*report);
}

Tree tree_of(Memory& memory) {
  const std::unique_ptr<Rig> rig = recover(memory);
  Tree tree = Process(memory, *rig, 0).read_tree();
  tree.mtimes.clear();
  return tree;
}

bool opens(Memory& memory) {
  const Excursion excursion(memory);
  memory.record_next();
  return Rig::open(memory.bytes()).ok();
}

// Runs a tool once, and then shows each image that a cut in it could leave.
class Cuts {
 public:
  // Throws a Violation, or returns what became of the image. `ended` is whether the tool had.
  using Check = std::function<const char*(bool ended)>;

  Cuts(Memory& memory, const std::function<void()>& tool) : memory_(memory) {
    const Excursion excursion(memory);
    memory.record_next();
    memory.trace_into(&trace_);
    tool();
    memory.check_all_recorded();
  }

  void explore(uint64_t seed, size_t images, Tally& tally, const Check& check,
               std::optional<Site> ignored = std::nullopt) const {
    Random random(seed);
    const Excursion excursion(memory_);
    Cache cache(memory_, ignored);
    std::set<std::pair<uint64_t, bool>> seen;
    const auto cut = [&](const TraceEvent* before) {
      cache.for_each_image(images, random, [&] {
        const uint64_t image = memory_.hash();
        if (!seen.emplace(image, before == nullptr).second) return;
        const auto step = [&] {
          const Excursion afterwards(memory_);
          tally.count(image, check(before == nullptr));
        };
        in_context(step, [&] { return describe_cut(cache, before); });
      });
    };
    for (const TraceEvent& event : trace_) {
      if (event.kind == TraceEvent::kFence) cut(&event);
      cache.play(event);
    }
    cut(nullptr);
  }

  // Tries ignoring each fence in `file` that has not yet been missed.
  void hunt(std::string_view file, const Check& check, std::map<std::string, bool>& missed) const {
    std::set<std::string> tried;
    for (const TraceEvent& event : trace_) {
      if (event.kind != TraceEvent::kFence || !std::string_view(event.site.file).ends_with(file))
        continue;
      const std::string site = name_of(event.site);
      if (missed[site] || !tried.insert(site).second) continue;
      try {
        Tally unused;
        explore(1, 128, unused, check, event.site);
      } catch (const Violation&) {
        missed[site] = true;
      }
    }
  }

 private:
  Memory& memory_;
  Trace trace_;
};

void report(const Tally& tally) {
  for (const auto& [label, images] : tally.by_label()) {
    std::cout << images << " images: " << label << '\n';
  }
}

void expect_all_missed(const std::map<std::string, bool>& fences) {
  EXPECT_FALSE(fences.empty());
  for (const auto& [site, missed] : fences) EXPECT_TRUE(missed) << "nothing fails without " << site;
  std::cout << fences.size() << " fences were ignored in turn\n";
}

TEST(PowerCut, InMkfsLeavesTheOldPoolOrNoneOrTheNew) {
  Memory memory;
  const auto format = [&] {
    product::admin::erase_memory(memory.bytes().data(), memory.bytes().size(), kMode);
    const arckfs_geometry geometry = product::plan_geometry(memory.bytes().size());
    product::admin::format_memory(memory.bytes().data(),
                                  product::admin::new_superblock(geometry, kMode), kMode, 0600);
  };
  {
    World world(memory);
    op::create("f").run(world);
    op::append("f", 20'000).run(world);
  }
  const Tree old = tree_of(memory);
  const Cuts::Check check = [&](bool ended) {
    if (product::Result<arckfs_superblock> found = superblock_of(memory); !found.ok()) {
      if (ended || found.failure().code != EMEDIUMTYPE) throw Violation(found.failure().cause);
      return "not a pool";
    }
    // The two copies cannot appear, or go, in one store.
    for (const std::string& problem : fsck(memory, false).problems) {
      if (ended || problem != "one copy of the superblock is damaged") throw Violation(problem);
    }
    const Tree tree = tree_of(memory);
    if (tree.files.empty()) return "the new pool";
    if (ended || !matches(old, tree)) throw Violation("old files:\n" + differences(old, tree));
    return "the old pool";
  };

  const uint64_t seed = test_seed();
  Tally tally;
  const Cuts over_a_pool(memory, format);
  over_a_pool.explore(seed, scaled(256, 4096), tally, check);
  std::map<std::string, bool> fences;
  for (const char* file : {"admin/mkfs/blank.cc", "admin/mkfs/mkfs.cc"})
    over_a_pool.hunt(file, check, fences);
  memory.load(std::vector<std::byte>(memory.bytes().size()));
  Cuts(memory, format).explore(seed, scaled(256, 4096), tally, check);

  report(tally);
  EXPECT_EQ(tally.by_label().size(), 3U);
  expect_all_missed(fences);
}

TEST(PowerCut, InGrowLeavesEveryFileAtOneSizeOrTheOther) {
  Memory memory(product::kMinPoolBytes + product::kHugePageBytes);
  {
    World world(memory);
    for (const Operation& step : {op::mkdir("d"), op::create("d/f"), op::append("d/f", 20'000)}) {
      step.run(world);
    }
  }
  const Tree whole = tree_of(memory);
  const arckfs_superblock old = *superblock_of(memory);
  arckfs_geometry extended = old.geometry;
  ASSERT_TRUE(product::extend_geometry(extended, 0, memory.bytes().size()));
  const arckfs_superblock grown = *product::admin::plan_growth(old, extended);

  const Cuts::Check check = [&](bool ended) {
    product::Result<arckfs_superblock> found = superblock_of(memory);
    if (!found.ok()) throw Violation(found.failure().cause);
    memory.record_next();
    product::Pool pool(memory.bytes().data(), found->geometry, kMode);
    product::catch_up_superblocks(pool, *found);  // as whatever opens a pool does
    for (const std::string& problem : fsck(memory, false).problems) throw Violation(problem);
    const Tree tree = tree_of(memory);
    if (!matches(whole, tree)) throw Violation("it differs:\n" + differences(whole, tree));
    if (found->sequence == grown.sequence) return "grown";
    if (ended) throw Violation("the growth did not last");
    return "as it was";
  };
  const Cuts cuts(memory, [&] {
    ASSERT_TRUE(
        product::admin::grow_memory(memory.bytes().data(), old.geometry, grown, kMode).ok());
  });
  Tally tally;
  cuts.explore(test_seed(), scaled(32, 2048), tally, check);
  std::map<std::string, bool> fences;
  cuts.hunt("corestate/device/storage.cc", check, fences);
  report(tally);
  EXPECT_EQ(tally.by_label().size(), 2U);
  expect_all_missed(fences);
}

// As whatever opens a pool does. Returns whether it was of the old format.
bool bring_up_to_date(Memory& memory) {
  product::Result<arckfs_superblock> found = superblock_of(memory);
  if (!found.ok() || !product::admin::restore_layout(*found).ok())
    throw Violation("it does not open");
  memory.record_next();
  product::Pool pool(memory.bytes().data(), found->geometry, kMode);
  product::catch_up_superblocks(pool, *found);
  if (!product::admin::migrate(memory.bytes().data(), *found, kMode).ok()) {
    throw Violation("it does not migrate");
  }
  return !product::is_current(*found);
}

// The released pools' test shows that an undisturbed migration leaves every file whole.
TEST(PowerCut, InAMigrationLeavesWhatAnUndisturbedOneDoes) {
  Tally tally;
  for (const char* moment : {"at-work", "in-recovery"}) {
    Memory::record_nothing();
    const std::vector<std::byte> old = released_image(1, moment);
    Memory memory(old.size());
    memory.load(old);
    const auto outcome = [&] {
      const bool was_old = bring_up_to_date(memory);
      return std::pair(memory.hash(), was_old);
    };
    const uint64_t whole = [&] {
      const Excursion excursion(memory);
      return outcome().first;
    }();
    const Cuts cuts(memory, [&] { ASSERT_TRUE(bring_up_to_date(memory)); });
    cuts.explore(test_seed(), scaled(64, 2048), tally, [&](bool ended) {
      const auto [image, was_old] = outcome();
      if (image != whole) throw Violation("it differs");
      if (ended && was_old) throw Violation("the migration did not last");
      return was_old ? "format 1" : "format 2";
    });
  }
  report(tally);
  EXPECT_EQ(tally.by_label().size(), 2U);
}

TEST(PowerCut, InOpeningOrStoppingIsNeverTakenForACopy) {
  Memory memory;
  const arckfs_geometry geometry = product::plan_geometry(memory.bytes().size());
  const product::admin::Whereabouts here{7, 0};
  const Cuts cuts(memory, [&] {
    product::Pool pool(memory.bytes().data(), geometry, kMode);
    for (int tick = 0; tick < 3; ++tick) product::admin::count_opening(pool, geometry, here, false);
    product::admin::count_stop(pool, geometry);
  });
  const Cuts::Check check = [&](bool ended) {
    memory.record_next();
    const product::Pool pool(memory.bytes().data(), geometry, kMode);
    if (is_live_copy(pool, geometry, here)) throw Violation("it is taken for a copy");
    if (ended && is_in_use(pool)) throw Violation("the stop did not last");
    return is_in_use(pool) ? "in use" : "stopped";
  };
  Tally tally;
  cuts.explore(test_seed(), 128, tally, check);
  std::map<std::string, bool> fences;
  cuts.hunt("admin/storage/copies.cc", check, fences);
  report(tally);
  EXPECT_EQ(tally.by_label().size(), 2U);
  expect_all_missed(fences);
}

bool is_about_a_lost_file(const std::string& problem) {
  return problem.ends_with("the number of names") || problem.ends_with("cut off from the root");
}

// Checks that repairing an image gives what repairing the memory, as it is now, does.
Cuts::Check ends_as_if_uninterrupted(Memory& memory) {
  const Excursion excursion(memory);
  const std::vector<std::string> problems = fsck(memory, true).problems;
  return [&memory, problems, whole = tree_of(memory)](bool ended) {
    const bool served = opens(memory);
    const product::admin::FsckReport again = fsck(memory, true);
    const bool interrupted = again.repaired && again.problems[0] == "a repair was interrupted";
    if (served && again.problems != problems &&
        !std::ranges::all_of(again.problems, is_about_a_lost_file)) {
      throw Violation("a half-repaired pool was opened, with: " + again.problems[0]);
    }
    if (ended && again.repaired) throw Violation("the repair did not last: " + again.problems[0]);
    const Tree tree = tree_of(memory);
    if (tree.files != whole.files) throw Violation("it differs:\n" + differences(whole, tree));
    if (!std::ranges::is_permutation(tree.salvage, whole.salvage)) {
      throw Violation("lost+found differs");
    }
    return interrupted ? "refused until repaired again" : again.repaired ? "repaired" : "clean";
  };
}

TEST(PowerCut, InARepairOfSpecificDamageLosesNothing) {
  const uint64_t seed = test_seed();
  Memory memory;
  Tally tally;
  std::map<std::string, bool> fences;
  for_each_wreck([&](const char* name, std::span<const std::byte> image) {
    const Excursion excursion(memory);
    memory.load(image);
    try {
      EXPECT_NE(fsck(memory, false).problem_count, 0U) << name;
      const Cuts::Check check = ends_as_if_uninterrupted(memory);
      const Cuts cuts(memory, [&] { fsck(memory, true); });
      cuts.explore(seed, scaled(16, 256), tally, check);
      cuts.hunt("admin/fsck/repair.cc", check, fences);
    } catch (const Violation& violation) {
      ADD_FAILURE() << "with damage to " << name << ": " << violation.what();
    }
  });
  report(tally);
  EXPECT_EQ(tally.by_label().size(), 3U);
  expect_all_missed(fences);
}

TEST(PowerCut, InARepairOfPoisonNeverHidesALoss) {
  Memory memory;
  {
    World world(memory);
    for (const Operation& step :
         {op::create("a"), op::append("a", 20'000), op::create("b"), op::write("b", 600'000, 9000),
          op::create("c"), op::mkdir("d"), op::create("d/e")}) {
      step.run(world);
    }
  }
  fsck(memory, false);
  const arckfs_superblock superblock = *superblock_of(memory);
  memory.record_next();
  product::Pool pool(memory.bytes().data(), superblock.geometry, kMode);
  const auto inode = [&](const char* name) {
    return product::DirectoryView(pool, pool.root()).find(product::Name(name)).word.inode();
  };
  const auto page_of = [&](const char* name) { return pool.inode_page(inode(name)); };
  const std::vector<uint32_t> poisoned{product::home_of(page_of("a").direct[1].pages),
                                       page_of("b").subtrees[0],
                                       pool.end() - 1,
                                       inode("c"),
                                       product::home_of(page_of("d").direct[0].pages),
                                       superblock.geometry.state};

  // The device's list is kept in the pool too, in a spare page, so that it is cut with the rest.
  const std::span cleared(&pool.at<uint64_t>(PageNumber(ARCKFS_POISON_RECORD_PAGES - 1)),
                          poisoned.size());
  const auto repair = [&] {
    memory.record_next();
    product::Pool device(memory.bytes().data(), superblock.geometry, kMode);
    product::admin::FsckOptions options{true, nullptr,
                                        [&](uint32_t page) { return memory.is_zero(page); }};
    for (size_t i = 0; i < poisoned.size(); ++i) {
      if (cleared[i] == 0) options.poisoned.push_back(arckfs_internal::PageNumber{poisoned[i]});
    }
    options.clear = [&](uint32_t first, uint32_t count) {
      for (size_t i = 0; i < poisoned.size(); ++i) {
        if (poisoned[i] - first < count) device.store(cleared[i], 1);
      }
      return product::kOk;
    };
    auto report = check_memory(memory.bytes().data(), superblock, kMode, options);
    if (!report.ok()) throw Violation("fsck failed: " + report.failure().cause);
    return std::tuple(report->notes, report->bad_pages, report->files, report->repaired);
  };
  const auto whole = [&] {
    const Excursion excursion(memory);
    return repair();
  }();
  ASSERT_EQ(std::get<0>(whole).size(), 2U);
  ASSERT_EQ(std::get<1>(whole), 5U);

  const Cuts::Check check = [&](bool ended) {
    auto again = repair();
    if (std::exchange(std::get<3>(again), true) && ended) throw Violation("it did not last");
    if (again != whole) throw Violation("it ends as " + testing::PrintToString(again));
    return "repaired";
  };
  const Cuts cuts(memory, repair);
  Tally tally;
  cuts.explore(test_seed(), scaled(4, 256), tally, check);
  report(tally);
  EXPECT_GT(tally.total(), 50U);
}

TEST(PowerCut, InARepairOfRandomDamageLosesNothing) {
  Random random(test_seed());
  Memory memory;
  Tally tally;
  const uint64_t pools = scaled(12, 1000);
  for (uint64_t round = 0; round < pools; ++round) {
    const Excursion excursion(memory);
    Memory::record_nothing();
    memory.load(damaged_pool([&](uint64_t n) { return n != 0 ? random.below(n) : random.next(); }));
    if (!superblock_of(memory).ok()) continue;
    try {
      // Recovery goes first, uncut: a cut in a rollback may save fewer of the offender's files.
      fsck(memory, false);
      const Cuts cuts(memory, [&] { fsck(memory, true); });
      cuts.explore(random.next(), 16, tally, ends_as_if_uninterrupted(memory));
    } catch (const Violation& violation) {
      ADD_FAILURE() << "in round " << round << ": " << violation.what();
    }
  }
  report(tally);
  EXPECT_GE(tally.total(), 2 * pools);
}

}  // namespace
}  // namespace arckfs_test
