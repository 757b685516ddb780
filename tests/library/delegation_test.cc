// Copy threads change how fast a large call is, and nothing else.
#include <arckfs/process.h>

#include <arckfs/mman.hpp>

#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/support/edits.h"
#include "tests/support/faults.h"
#include "tests/support/inside.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

class Delegation : public testing::Test {
 protected:
  void SetUp() override { NEEDS_TWO_PROCESSORS(); }

  // An earlier test's fsck may have left threads too.
  std::vector<pid_t> copy_threads() const {
    std::vector<pid_t> threads = other_threads();
    std::erase_if(threads, [&](pid_t thread) { return std::ranges::count(older, thread) != 0; });
    return threads;
  }

  static char* new_pages(size_t bytes) {
    return static_cast<char*>(
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }

  const std::vector<pid_t> older = other_threads();
  const std::string large = pattern(1, kMiB);
  const TempPool pool{{.bytes = 64 * kMiB, .persistence = Persistence::kFlush, .mode = 0666}};
  const Client client{pool, ARCKFS_DELEGATE};
};

// A caller that has a node to itself copies what lies there alone.
class DelegationOnOneNode : public Delegation {
 protected:
  void SetUp() override {
    Delegation::SetUp();
    if (on_device() && std::filesystem::exists("/sys/devices/system/node/node1")) {
      GTEST_SKIP() << "needs a guest with one NUMA node";
    }
  }
};

TEST_F(DelegationOnOneNode, ThreadsStartForALargeCallAndThenSleepAndLeave) {
  Client(pool).create("undelegated", large);
  EXPECT_EQ(contents(client.create("small", large.substr(0, 200 * kKiB))).size(), 200 * kKiB);
  EXPECT_EQ(read_at(client.open("small"), 0, kMiB).size(), 200 * kKiB);
  EXPECT_TRUE(copy_threads().empty());

  const arck::File file = client.create("f", large);
  const std::vector<pid_t> threads = copy_threads();
  ASSERT_FALSE(threads.empty());
  EXPECT_LE(threads.size(), std::min<size_t>(4, processors_of(0).size() - 1));
  const pid_t thread = threads[0];
  wait_until([&] { return rests(thread); });
  EXPECT_EQ(status_of(thread, "Name"), "arckfs-copy");
  const uint64_t blocked = std::stoull(status_of(thread, "SigBlk"), nullptr, 16);
  for (const int signal : {SIGINT, SIGALRM, SIGCHLD, SIGRTMAX}) {
    EXPECT_NE(blocked >> (signal - 1) & 1, 0) << signal;
  }

  wait_until([&] { return copy_threads().empty(); });
  EXPECT_TRUE(contents(file) == large);
  EXPECT_FALSE(copy_threads().empty());
}

TEST_F(DelegationOnOneNode, DetachingEndsTheThreads) {
  pid_t thread = 0;
  {
    const Client brief(pool, ARCKFS_DELEGATE);
    brief.create("f", large);
    thread = copy_threads().at(0);
  }
  EXPECT_FALSE(status_of(thread, "State").starts_with("S"));
}

TEST_F(Delegation, OneProcessorGetsNoThreads) {
  in_child([&] {
    ASSERT_TRUE(run_only_on(processors_of(0)[0]));
    const Client confined(pool, ARCKFS_DELEGATE);
    EXPECT_TRUE(contents(confined.create("f", large)) == large);
    EXPECT_TRUE(copy_threads().empty());
  });
}

// Small writes and holes cut the pages up, and the largest calls take more than one round.
TEST_F(Delegation, AnyMixOfCallsGivesTheSameBytes) {
  Random random(test_seed());
  const arck::File file = client.create("f");
  std::string model;
  const auto split = [&](std::string& data) {
    std::vector<iovec> parts;
    for (size_t at = 0; at < data.size(); at += parts.back().iov_len) {
      parts.push_back({&data[at], std::min<size_t>(data.size() - at, random.between(1, 2 * kMiB))});
    }
    return parts;
  };
  for (uint64_t step = 0; step < (on_device() ? scaled(6, 60) : scaled(60, 1000)); ++step) {
    const auto offset = static_cast<off_t>(random.below(4 * kMiB));
    std::string data = pattern(step, random.between(1, random.one_in(3) ? 9000 : 5 * kMiB));
    if (random.one_in(4)) {
      const Edits edits{{offset, data}, {offset + std::ssize(data) + 100, large}};
      const std::vector<arckfs_range> ranges = ranges_of(edits);
      ASSERT_EQ(arckfs_write_batch(file.get(), ranges.data(), 2, ARCKFS_KEEP_SIZE), 0);
      model = edited(std::move(model), edits);
    } else {
      const std::vector<iovec> parts = split(data);
      ASSERT_EQ(arckfs_pwritev(file.get(), parts.data(), std::ssize(parts), offset, 0),
                data.size());
      model = edited(std::move(model), {{offset, data}});
    }
    if (random.one_in(3)) {
      model.resize(random.below(model.size() + kMiB));
      ASSERT_OK(file.truncate(std::ssize(model)));
    }
    const size_t from = random.below(model.size() / 4 + 1);
    data.assign(model.size() - from, '?');
    const std::vector<iovec> parts = split(data);
    ASSERT_EQ(arckfs_preadv(file.get(), parts.data(), std::ssize(parts), from, 0), data.size());
    ASSERT_TRUE(data == model.substr(from)) << "at step " << step;
  }
  EXPECT_TRUE(Client(pool).read("f") == model);
}

TEST_F(Delegation, TheLaterOfOverlappingBuffersWins) {
  const std::string last = pattern(2, kMiB);
  const arck::File file = client.create("f", large + last);
  std::string data(kMiB, '?');
  const std::array<iovec, 2> twice{{{data.data(), kMiB}, {data.data(), kMiB}}};
  for (int round = 0; round < (on_device() ? 2 : 50); ++round) {
    ASSERT_EQ(arckfs_preadv(file.get(), twice.data(), 2, 0, 0), 2 * kMiB);
    ASSERT_TRUE(data == last);
  }
}

TEST_F(Delegation, AMappedFileIsNotHandedToAThread) {
  const Client plain(pool);
  const arck::Mapping mapping = arck::Mapping::map(plain.create("source", large), 0, kMiB).value();
  client.create("copy", mapping.text());
  EXPECT_TRUE(copy_threads().empty());
  EXPECT_TRUE(client.read("copy") == large);
}

// A thread takes its first share from the end of the buffer.
TEST_F(Delegation, ABadBufferFaultsInTheCaller) {
  const arck::File file = client.create("f", large);
  static char* buffer = nullptr;
  static int faults = 0;
  in_child([&] {
    buffer = new_pages(kMiB);
    char* const last_page = buffer + kMiB - 4096;
    signal(SIGSEGV, [](int) {
      faults += gettid() == getpid() ? 1 : 100;
      mprotect(buffer, kMiB, PROT_READ | PROT_WRITE);
    });
    mprotect(last_page, 4096, PROT_READ);
    EXPECT_EQ(file.pread(buffer, kMiB, 0).value(), kMiB);
    mprotect(last_page, 4096, PROT_NONE);
    EXPECT_EQ(file.pwrite(buffer, kMiB, kMiB).value(), kMiB);
    EXPECT_EQ(faults, 2);

    munmap(last_page, 4096);
    EXPECT_EQ(signal_from([&] { static_cast<void>(file.pread(buffer, kMiB, 0)); }), SIGSEGV);
    EXPECT_TRUE(contents(file) == large + large);
  });
}

TEST_F(Delegation, ABufferMayBeUnderTheProgramsOwnKey) {
  NEEDS_PROTECTION_KEYS();
  const arck::File file = client.create("f", large);
  const int key = pkey_alloc(0, 0);
  char* const buffer = new_pages(kMiB);
  ASSERT_EQ(pkey_mprotect(buffer, kMiB, PROT_READ | PROT_WRITE, key), 0);
  for (int round = 0; round < (on_device() ? 2 : 50); ++round) {
    ASSERT_EQ(file.pread(buffer, kMiB, 0).value(), kMiB);
    ASSERT_EQ(file.pwrite(buffer, kMiB, kMiB).value(), kMiB);
  }
  EXPECT_TRUE(contents(file) == large + large);
  munmap(buffer, kMiB);
  pkey_free(key);
}

TEST_F(DelegationOnOneNode, AForkedChildStartsItsOwnThreads) {
  const arck::File file = client.create("f", large);
  in_child([&] {
    EXPECT_TRUE(copy_threads().empty());
    write_at(file, kMiB, large);
    EXPECT_FALSE(copy_threads().empty());
  });
  EXPECT_TRUE(contents(file) == large + large);
}

TEST_F(DelegationOnOneNode, TheThreadsChangeUserWithTheProgram) {
  if (!is_root()) GTEST_SKIP() << "needs root";
  const arck::File file = client.create("f");
  in_child([&] {
    write_at(file, 0, large);
    become(alice());
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    EXPECT_TRUE(contents(file) == large);
    EXPECT_EQ(status_of(copy_threads().at(0), "Uid"), status_of(gettid(), "Uid"));
  });
}

}  // namespace
}  // namespace arckfs_test
