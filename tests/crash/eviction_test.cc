// The promises that an evicted call happens exactly once, and that a change keeps others from no
// more than it says.
#include <gtest/gtest.h>
#include <sys/file.h>

#include <set>

#include "libfs/file/write_data.h"
#include "tests/crash/evictor.h"
#include "tests/crash/operations.h"
#include "tests/crash/stepper.h"
#include "tests/crash/workloads.h"
#include "tests/rig/insides.h"

namespace arckfs_test {
namespace {

constexpr size_t kLongWrite = arckfs_internal::libfs::kMostBytesAtOnce + 3 * kPageBytes;

class Stepping : public testing::Test {
 protected:
  void run(const Workload& workload) {
    try {
      record(memory_, workload);
    } catch (const Violation& violation) {
      ADD_FAILURE() << workload.name << '\n' << violation.what();
    }
  }

  Memory memory_;
};

class Evicted : public Stepping {
 protected:
  void try_each(Workload workload) {
    for (Operation& operation : workload.explored) operation = evictor_.at_each_step(operation);
    run(workload);
  }
  // All of them in a long run, and otherwise one in `odds`.
  void try_some(const std::vector<Workload>& workloads, uint64_t odds) {
    // These have a second thread, make several calls in one operation, or leave a tree that the
    // model cannot carry on from.
    const std::set<std::string> unsuitable{"two threads", "store to a mapping", "rollback",
                                           "full pool"};
    for (const Workload& workload : workloads) {
      if (!unsuitable.contains(workload.explored[0].label) && random_.one_in(scaled(odds, 1))) {
        try_each(workload);
      }
    }
  }
  void TearDown() override {
    std::cout << evictor_.before << " evictions before a change, and " << evictor_.after
              << " after\n";
    EXPECT_NE(evictor_.before, 0U);
    EXPECT_NE(evictor_.after, 0U);
  }

  Random random_{test_seed()};
  Evictor evictor_{random_.next(), scaled(200, 20)};
};

// Each move is tried from one of its starts at least.
TEST_F(Evicted, EveryKindOfCallHappensOnce) {
  std::map<std::string, std::vector<Workload>> by_move;
  for (const Workload& workload : single_moves()) {
    by_move[workload.explored[0].text].push_back(workload);
  }
  for (const auto& [move, starts] : by_move) {
    long_run() ? try_some(starts, 1) : try_each(random_.pick(starts));
  }
}

TEST_F(Evicted, SpecialCasesHappenOnce) { try_some(special_cases(), 12); }

TEST_F(Evicted, LongWritesHappenOnce) {
  const Operations file{op::create("f"), op::write("f", 5, 3 * kPageBytes)};
  try_each({"new", file, {op::append("f", kLongWrite)}});
  try_each({"adopted", {file[0], file[1], op::hand_off()}, {op::write("f", 100, kLongWrite)}});
}

// The rival acts as a process that has the same open file, and so ends the write that it finds.
TEST_F(Evicted, TheOffsetMovesOnce) {
  const auto file_of = [](World& world) { return world.held.at("held").file.get(); };
  const Operation share{"share the offset", [&](World& world) {
                          must(arckfs_flock(file_of(world), LOCK_SH), "flock");
                          ASSERT_TRUE(file_of(world)->is_shared());
                        }};
  const auto look = [&](World& world, const Process& rival) {
    const OpenFile same = open_file(rival.root(), "f", O_RDWR);
    same->shared = &file_of(world)->state();
    must(arckfs_lseek(same.get(), 0, SEEK_CUR), "lseek");
  };
  const auto write = [&](char fill, size_t count) -> Operation {
    return {
        "write " + std::to_string(count) + " bytes", [=](World& world) {
          const std::string bytes(count, fill);
          const off_t start = file_of(world)->state().offset;
          world.held.at("held").inode->write(start, bytes);
          if (arckfs_write(file_of(world), bytes.data(), count) != static_cast<ssize_t>(count) ||
              arckfs_lseek(file_of(world), 0, SEEK_CUR) != static_cast<off_t>(start + count)) {
            throw Violation("the count or the offset is wrong");
          }
        }};
  };
  // They change nothing, overwrite, extend and append.
  const Operations writes{write('\0', 100), write('a', 100), write('b', 2 * kPageBytes),
                          write('c', 100)};
  Workload workload{
      "its own", {op::create("f"), op::truncate("f", kPageBytes), op::hold("f", "held")}, writes};
  try_each(workload);
  workload.name = "shared";
  workload.setup.push_back(share);
  try_each(workload);
  workload.name = "shared, and used meanwhile";
  for (Operation& operation : workload.explored) operation = evictor_.at_each_step(operation, look);
  run(workload);
}

class Announcing : public Stepping {
 protected:
  static bool is_under_the_grant(const Step& step) {
    return step.worker.announced == ARCKFS_GRANT_SLOT + 1;
  }

  // The same operation, which calls visit(step) before each store under a file's lease.
  static Operation watched(const Operation& operation,
                           const std::function<void(World&, const Step&)>& visit) {
    return {operation.text, [=](World& world) {
              const Stepper stepper(world, [&](const Step& step) {
                if (step.kind == Step::kBeforeStore && !is_under_the_grant(step))
                  visit(world, step);
              });
              operation.run(world);
            }};
  }

  Operation note_inodes() {
    return {"note the inodes", [this](World& world) {
              paths_.clear();
              for (const auto& [path, file] : world.model.tree().files) {
                struct stat info {};
                must(arckfs_stat(world.caller->root(), path.c_str(), &info, AT_SYMLINK_NOFOLLOW),
                     "stat", path);
                paths_[info.st_ino] = path + '/';
              }
            }};
  }

  std::map<uint32_t, std::string> paths_;  // by inode
};

TEST_F(Announcing, ALongWriteCopiesBeforeItTakesTheFile) {
  std::set<uint32_t> pages;
  const auto note = [&](World&, const Step& step) { pages.insert(step.page); };
  for (const Operation& write : {op::append("f", kLongWrite), op::write("f", 1, kLongWrite)}) {
    pages.clear();
    run({"", {op::create("f"), op::append("f", kLongWrite / 2)}, {watched(write, note)}});
    // Its index, its log, and the pages at its two ends.
    EXPECT_GT(pages.size(), 0U);
    EXPECT_LT(pages.size(), 16U) << write.text;
  }
}

TEST_F(Announcing, EveryChangeToANewFilesDataIsConfinedToIt) {
  for (const Operation& change :
       {op::write("f", 70, 100), op::write("f", 10, 4 * kPageBytes), op::append("f", 10),
        op::append("f", kLongWrite), op::truncate("f", 10), op::truncate("f", 9 * kPageBytes),
        op::fallocate("f", 0, 9 * kPageBytes, true), op::punch("f", 10, 2 * kPageBytes),
        op::batch("f", {{0, 1}, {kPageBytes, 1}}), op::sync_view("f", {{70, 1}}),
        op::patch("f", 0, kPageBytes), op::kv_set("f", 500), op::node_write("f", 500),
        op::set_mtime("f", 1), op::set_xattr("f", "user.a", 10)}) {
    std::set<std::string> confinements;
    const auto note = [&](World&, const Step& step) {
      confinements.insert(paths_[step.worker.confined_to]);
    };
    run({"",
         {op::create("f"), op::append("f", 3 * kPageBytes), note_inodes()},
         {watched(change, note)}});
    EXPECT_EQ(confinements, std::set<std::string>{"f/"}) << change.text;
  }
}

TEST_F(Announcing, AConfinedChangeLeavesAdoptedPagesAndOtherFilesAlone) {
  uint64_t stores = 0;
  for (Workload& workload : single_moves()) {
    const auto check = [&](World& world, const Step& step) {
      const uint64_t confined_to = step.worker.confined_to;
      if (confined_to == 0) return;
      ++stores;
      const uint32_t role = world.rig->tables().owners[step.page].role;
      EXPECT_TRUE(role == ARCKFS_GRANTED || role == ARCKFS_LOG) << workload.name;
      const auto covers = [&](uint32_t inode) {
        return paths_.contains(inode) && paths_.at(step.page).starts_with(paths_.at(inode));
      };
      EXPECT_TRUE(!paths_.contains(step.page) || covers(confined_to) || covers(confined_to >> 32))
          << workload.name << " stores to " << paths_.at(step.page);
    };
    if (!workload.name.starts_with("new files;")) continue;
    workload.setup.push_back(note_inodes());
    workload.explored = {watched(workload.explored[0], check)};
    run(workload);
  }
  EXPECT_GT(stores, 100U);
}

}  // namespace
}  // namespace arckfs_test
