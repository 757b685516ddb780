// Members of a trust group share regular files as threads do, and nobody else notices.
#include <arckfs/process.h>

#include <arckfs/kvfs.hpp>
#include <arckfs/mman.hpp>
#include <csignal>

#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/support/edits.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

struct TrustGroups : testing::Test {
  TrustGroups() {
    outsider.create("f", pattern(0, kMiB));
    outsider.root().commit().value();
  }
  uint64_t verifications() const { return outsider.pool().status()->verifications; }

  TempPool pool{{.bytes = 64 * kMiB, .mode = 0666}};
  Client outsider{pool};
  Client one{pool, 0, "team"};
  Client two{pool, 0, "team"};
};

TEST_F(TrustGroups, MembersTakeTurnsWithNoHandOff) {
  const std::array files{one.open("f"), two.open("f")};
  const uint64_t before = verifications();
  std::string model = pattern(0, kMiB);
  for (size_t turn = 1; turn <= 100; ++turn) {
    const size_t at = turn % 3 == 0 ? model.size() : turn * 7919;
    model.replace(at, 5000, pattern(turn, 5000));
    write_at(files[turn % 2], static_cast<off_t>(at), pattern(turn, 5000));
    const arck::File& other = files[1 - turn % 2];
    ASSERT_TRUE(read_at(other, static_cast<off_t>(at), 5000) == pattern(turn, 5000));
    ASSERT_EQ(other.stat()->st_size, model.size());
    ASSERT_EQ(other.stat()->st_blocks, (model.size() + 4095) / 4096 * 8);
  }
  EXPECT_EQ(verifications(), before);
  EXPECT_TRUE(outsider.read("f") == model);
  EXPECT_EQ(verifications(), before + 1);
  EXPECT_EQ(outsider.stat("f").st_blocks, (model.size() + 4095) / 4096 * 8);
}

TEST_F(TrustGroups, AnotherNameOrUserIsAnotherGroup) {
  const auto expect_hand_off = [&](const Client& stranger) {
    const uint64_t before = stranger.pool().status()->verifications;
    EXPECT_EQ(read_at(stranger.open("f", O_RDONLY), 0, 3), "new");
    EXPECT_GT(stranger.pool().status()->verifications, before);
  };
  const arck::File file = one.open("f");
  write_at(file, 0, "new");
  expect_hand_off(Client(pool, 0, "rivals"));
  if (!is_root()) return;
  write_at(file, 0, "new");
  in_child([&] {
    become(alice());
    expect_hand_off(Client(pool, 0, "team"));
  });
}

TEST_F(TrustGroups, AMemberThatChangesUserJoinsThatUsersGroup) {
  if (!is_root()) GTEST_SKIP() << "needs root";
  const arck::File log = one.open("f", O_WRONLY | O_APPEND);
  const Shared<std::atomic<int>> turn;
  const Shared<std::array<uint64_t, 2>> counts;
  const auto work = [&](int side) {
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(one.pool().get()), 0);
    for (int mine = side; mine < 40; mine += 2) {
      wait_until([&] { return *turn == mine; });
      write_next(log, side == 0 ? "a" : "b");
      if (mine == 2 || mine == 38) (*counts)[mine / 38] = one.pool().status()->verifications;
      ++*turn;
    }
  };
  Child first([&] { work(0); });
  in_child([&] { work(1); });
  first.join();
  EXPECT_EQ((*counts)[0], (*counts)[1]);
  EXPECT_EQ(outsider.read("f").substr(kMiB + 34), "ababab");
}

TEST_F(TrustGroups, AMemberThatLeavesTakesNoPageOfTheFileWithIt) {
  const arck::File file = one.open("f");
  write_at(file, 0, "host");
  write_at(Client(pool, 0, "team").open("f"), kMiB, pattern(1, kMiB));
  EXPECT_GT(free_bytes(one), 0);  // buries it
  outsider.create("other", pattern(2, 4 * kMiB));
  EXPECT_TRUE(read_at(file, kMiB, kMiB) == pattern(1, kMiB));
}

TEST_F(TrustGroups, WritesAtASharedOffsetAndAppendsNeverOverlap) {
  constexpr int kWrites = 3000;
  const arck::File file = one.create("offset");
  const arck::File log = one.open("log", O_WRONLY | O_CREAT | O_APPEND);
  file.truncate(6 * kWrites).value();
  const auto write_many = [&](std::string_view text) {
    for (int i = 0; i < kWrites; ++i) {
      write_next(file, text);
      write_next(log, text);
    }
  };
  Child child([&] { write_many("ccc"); });
  write_many("ppp");
  child.join();
  for (const char* path : {"offset", "log"}) {
    const std::string text = outsider.read(path);
    EXPECT_EQ(std::ranges::count(text, 'c'), 3 * kWrites);
    EXPECT_EQ(std::ranges::count(text, 'p'), 3 * kWrites);
  }
}

TEST_F(TrustGroups, AppendsLeaveASharedOffsetAtTheEnd) {
  const arck::File log = one.open("log", O_WRONLY | O_CREAT | O_APPEND);
  const Shared<std::atomic<int>> arrivals;
  const auto append_in_step = [&] {
    for (int round = 1; round <= 2000; ++round) {
      for (const int half : {0, 1}) {
        ++*arrivals;
        while (*arrivals < 4 * round - 2 + 2 * half) sched_yield();
        if (half == 0) write_next(log, "abc");
      }
      EXPECT_EQ(log.lseek(0, SEEK_CUR).value(), 6 * round);
    }
  };
  Child child(append_in_step);
  append_in_step();
  child.join();
}

TEST_F(TrustGroups, AReadNeverReturnsPartOfAnotherMembersWrite) {
  constexpr size_t kBytes = 3 * 4096;
  constexpr off_t kAt = 256 * kKiB - 5000;  // under two locks
  const arck::File file = one.open("f");
  write_at(file, kAt, std::string(kBytes, 'a'));
  const Event done;
  Child writer([&] {
    for (char fill = 0; !done.is_set(); ++fill) write_at(file, kAt, std::string(kBytes, fill));
  });
  char last = 'a';
  for (uint64_t changes = 0; changes < scaled(100, 20'000) && writer.running();) {
    const std::string seen = read_at(file, kAt, kBytes);
    ASSERT_EQ(seen.find_first_not_of(seen[0]), std::string::npos);
    changes += std::exchange(last, seen[0]) != seen[0] ? 1 : 0;
  }
  done.set();
  writer.join();
}

// Its source ends in a page that it cannot read, so it dies with its locks held.
TEST_F(TrustGroups, AMemberThatDiesInMidWriteHoldsNobodyUp) {
  const arck::File file = one.open("f");
  for (const bool verifier_too : {false, true}) {
    write_at(file, 0, "before");
    const auto verifier = static_cast<pid_t>(one.pool().status()->daemon_pid);
    const Event dying;
    Child victim([&] {
      static const Event* last_words = nullptr;
      last_words = &dying;
      signal(SIGSEGV, [](int) {
        last_words->set();
        pause();
      });
      auto* source = static_cast<char*>(
          mmap(nullptr, 2 * kMiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      require(mprotect(source + 2 * kMiB - 4096, 4096, PROT_NONE) == 0, "mprotect");
      file.pwrite(source, 2 * kMiB, 0).value();
    });
    dying.wait(victim);
    if (verifier_too && !in_kernel()) require(kill(verifier, SIGKILL) == 0, "kill the verifier");
    victim.kill();
    write_at(file, 0, "B");
    EXPECT_TRUE(contents(file) == "Before" + pattern(0, kMiB).substr(6));
  }
}

TEST_F(TrustGroups, MembersTruncatePunchAndRemoveWhatOthersWrote) {
  const arck::File first = one.open("f");
  const arck::File second = two.open("f");
  write_at(first, kMiB, pattern(1, kMiB));
  second.fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, 0, kMiB + 4096).value();
  second.truncate(kMiB + 8192).value();
  second.setxattr("", "user.by", "two", 0, AT_EMPTY_PATH).value();
  EXPECT_EQ(first.getxattr("", "user.by", AT_EMPTY_PATH).value(), "two");
  EXPECT_EQ(first.stat()->st_blocks, 16);
  one.root().unlink("f").value();
  write_at(second, 0, "still open");
  EXPECT_EQ(read_at(first, 0, 10), "still open");
  EXPECT_EQ(first.stat()->st_nlink, 0U);
}

TEST_F(TrustGroups, SnapshotsMappingsAndCachedValuesFollowOtherMembers) {
  const arck::File first = one.create("key", "old");
  const arck::File second = two.open("key");
  const arck::Kv store = arck::Kv::open(one.root()).value();
  write_at(second, 0, "one");
  EXPECT_EQ(store.get("key").value(), "one");
  write_at(second, 0, "two");
  EXPECT_EQ(store.get("key").value(), "two");

  const arck::Snapshot snapshot = peek(first);
  write_at(second, 0, "six");
  const arck::Mapping mapping = arck::Mapping::map(first, 0, 8192).value();
  write_at(first, 0, "t");
  write_at(second, 1, "en");
  write_at(second, 4096, "more");
  ASSERT_OK(mapping.populate());
  EXPECT_STREQ(mapping.data(), "ten");
  EXPECT_STREQ(mapping.data() + 4096, "more");
  EXPECT_EQ(snapshot.text(), "two");
}

}  // namespace
}  // namespace arckfs_test
