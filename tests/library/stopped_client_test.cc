// A client that is stopped at any point holds up only calls that need what it was changing.
#include <sys/file.h>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

struct StoppedClient : testing::Test {
  StoppedClient() {
    if (!in_kernel()) verifier.emplace(pool.path());
    const Client client(pool);
    for (const char* directory : {"own", "other", "both"}) client.mkdir(directory);
    for (const char* path : {"own/data", "other/old", "both/old", "both/busy"}) {
      client.create(path, "old");
    }
  }

  // Changes the directory "own", the files in it, and "both/busy". Checks all that it does.
  static void take_a_turn(const Client& client, Random& random) {
    const std::string data = pattern(random.next(), random.between(1, 64 * kKiB));
    const arck::File file = client.open(random.pick({"own/data", "both/busy"}));
    switch (random.below(4)) {
      case 0:
        client.create("own/draft", data);
        client.root().rename("own/draft", client.root(), "own/final").value();
        EXPECT_EQ(client.read("own/final"), data);
        break;
      case 1:
        client.mkdir("own/directory");
        client.root().unlink("own/directory", AT_REMOVEDIR).value();
        break;
      case 2:
        file.flock(LOCK_EX).value();
        file.truncate(static_cast<off_t>(random.below(64 * kKiB))).value();
        break;
      default:
        const auto offset = static_cast<off_t>(random.below(64 * kKiB));
        write_at(file, offset, data);
        EXPECT_EQ(read_at(file, offset, data.size()), data);
    }
  }

  // None of these calls needs the stopped client. One that waited for it would never end, so a
  // signal makes it fail.
  void use_the_rest(const std::string& text) const {
    const Ticker watchdog(std::chrono::seconds(60), 0);
    const Client client(pool);
    EXPECT_EQ(client.read("other/old"), "old");
    EXPECT_EQ(client.read("both/old"), "old");
    EXPECT_EQ(client.list("both"), (Names{"busy", "old"}));
    for (const std::string path : {"top", "other/new", "both/new"}) {
      client.create(path, text).flock(LOCK_EX).value();
      EXPECT_EQ(Client(pool).read(path), text);
      client.root().unlink(path).value();
    }
    client.root().rename("other", client.root(), "moved").value();
    client.root().rename("moved", client.root(), "other").value();
    EXPECT_GT(free_bytes(client), 0);
  }

  // Returns whether the call had to wait for the stopped client, until a signal ended it.
  static bool must_wait_for(const Client& client, const std::string& path) {
    const Ticker ticker(std::chrono::milliseconds(10), 0);
    const int error = error_of_wait([&] { return client.root().stat(path).error(); });
    EXPECT_TRUE(error == 0 || error == EINTR) << error_name(error);
    return error == EINTR;
  }

  const TempPool pool;
  std::optional<Verifier> verifier;  // with so long a term that no wait ends by itself
};

// It has just been given its lease, and its handler stops it at its first store to the buffer.
TEST_F(StoppedClient, InAReadKeepsNoWriterOutAndThenReadsAgain) {
  static const Event stopping;
  Child reader([&] {
    static char* const buffer =
        static_cast<char*>(mmap(nullptr, 4 * kKiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const Client client(pool);
    const arck::File file = client.open("both/busy");
    write_at(Client(pool).open("both/busy"), 0, "mid");
    signal(SIGSEGV, [](int) {
      mprotect(buffer, 4 * kKiB, PROT_READ | PROT_WRITE);
      stopping.set();
      raise(SIGSTOP);
    });
    ASSERT_OK(file.pread(buffer, 3, 0));
    EXPECT_STREQ(buffer, "new");
  });
  stopping.wait(reader);
  reader.stop();
  {
    const Ticker watchdog(std::chrono::seconds(60), 0);
    write_at(Client(pool).open("both/busy"), 0, "new");
  }
  reader.resume();
  reader.join();
}

TEST_F(StoppedClient, HoldsUpNoCallOnOtherFilesAndGoesOnWithoutError) {
  Random random(test_seed());
  const Shared<std::atomic<uint64_t>> turns;
  const Event done;
  Child busy([&] {
    const Client client(pool);
    for (; !done.is_set(); ++*turns) take_a_turn(client, random);
  });
  const Client rival(pool);
  // It goes on until some stop has come in the middle of a change.
  uint64_t waits = 0;
  for (uint64_t stop = 0; (stop < scaled(40, 1000) || waits == 0) && !HasFailure(); ++stop) {
    wait_until([&, before = turns->load()] { return *turns > before || !busy.running(); });
    ASSERT_TRUE(busy.running());
    usleep(random.below(2000));
    busy.stop();
    use_the_rest(std::to_string(stop));
    waits += must_wait_for(rival, random.pick({"own/data", "both/busy"})) ? 1 : 0;
    busy.resume();
  }
  done.set();
  busy.join();
}

}  // namespace
}  // namespace arckfs_test
