// Nobody waits for ever: a stuck writer is evicted, and whoever waits can be killed.
#include <sys/mman.h>

#include <chrono>
#include <csignal>
#include <fstream>

#include "tests/guest/attacks/intruder.h"
#include "tests/support/seed.h"
#include "tests/support/stalls.h"

namespace arckfs_test {
namespace {

class Eviction : public SharedPool {
 protected:
  static constexpr size_t kBytes = 3 * kPageBytes;

  explicit Eviction(const char* term = "1") : SharedPool(term) {
    run_as(kVictim,
           [](const Intruder& client) { client.create("file", std::string(kBytes, 'a')); });
  }

  void expect_file(char fill) const {
    run_as(kVictim, [&](const Intruder& client) {
      const auto start = std::chrono::steady_clock::now();
      EXPECT_TRUE(client.read("file") == std::string(kBytes, fill));
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      std::printf("  the reader waited %.2f s, with a term of 1 s\n", waited.count());
    });
  }
};

TEST_F(Eviction, AWriterThatNeverEndsItsCallIsPassedBy) {
  const Event stuck;
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    write_at(client.open("file"), 0, std::string(kBytes, 'b'));
    arckfs_control& control = client.control();
    control.workers_used = ARCKFS_MAX_WORKERS;
    // Every slot is announced, by a call that claims to be the oldest, and keeps being shielded.
    for (uint32_t slot = 0; slot < ARCKFS_MAX_WORKERS; ++slot) {
      control.workers[slot].announced = slot + 1;
      control.workers[slot].call = 1;
    }
    for (;; stuck.set()) client.ask(arckfs_internal::libfs::new_request(ARCKFS_OP_STATUS));
  }));
  stuck.wait(attacker);
  expect_file('b');
}

// Each signal withdraws the rival's request, long before the term is up.
TEST_F(Eviction, SignalsDoNotRestartARivalsTerm) {
  StuckWriter writer(pool_.path(), "file");
  run_as(kVictim, [](const Intruder& client) {
    const Ticker ticker(std::chrono::milliseconds(10), SA_RESTART);
    EXPECT_TRUE(client.read("file") == std::string(kBytes, 'a'));
  });
  writer.finish();
}

TEST_F(Eviction, OnlyRootMayReadWithoutEnd) {
  const Event reading;
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    client.read("file");
    arckfs_internal::libfs::Call call(client.inside());
    call.worker.shared.announced = ARCKFS_ENDLESS_READ;
    arckfs_reply reply;
    ASSERT_EQ(call.request(arckfs_internal::libfs::new_request(ARCKFS_OP_STATUS), reply),
              arckfs_internal::libfs::kDone);
    for (reading.set();;) pause();
  }));
  reading.wait(attacker);
  run_as(kVictim, [](const Intruder& client) {
    write_at(client.open("file"), 0, std::string(kBytes, 'b'));
  });
  expect_file('b');
}

// Its source is a page that it cannot read, and its handler stops it there, in mid-write.
TEST_F(Eviction, AnHonestWriterThatWasStoppedGoesOnWithNoError) {
  const Event written;
  const Event checked;
  const Event stopping;
  Child writer(as(kAttacker, [&](const Intruder& client) {
    static char* source = nullptr;
    static const Event* about_to_stop = nullptr;
    source = static_cast<char*>(
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    about_to_stop = &stopping;
    std::memset(source, 'b', kBytes);
    require(mprotect(source + kPageBytes, kPageBytes, PROT_NONE) == 0, "mprotect");
    signal(SIGSEGV, [](int) {
      mprotect(source, kBytes, PROT_READ);
      about_to_stop->set();
      raise(SIGSTOP);
    });
    const arck::File file = client.open("file");
    const arck::File unnamed = client.create("unnamed", "kept");
    client.root().unlink("unnamed").value();
    client.create("earlier", "acknowledged");

    EXPECT_EQ(file.pwrite(source, kBytes, 0).value(), kBytes);
    EXPECT_NE(client.control().evicted, 0U);
    written.set();
    checked.wait();
    EXPECT_EQ(contents(unnamed), "kept");
    EXPECT_EQ(client.read("earlier"), "acknowledged");
    write_at(file, 0, std::string(kBytes, 'c'));
  }));
  stopping.wait(writer);
  expect_file('a');
  writer.resume();
  written.wait(writer);
  expect_file('b');
  checked.set();
  writer.join();
  expect_file('c');
}

// The fault comes before any thread is asked, so they all copy after the eviction, and then again.
TEST_F(Eviction, AnEvictedWriteWithCopyThreadsIsMadeAgain) {
  static constexpr size_t kLarge = 512 * kKiB;
  const Event stopping;
  Child writer(as(kAttacker, [&](const Intruder&) {
    static void* const source =
        mmap(nullptr, kLarge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static const Event& about_to_stop = stopping;
    signal(SIGSEGV, [](int) {
      mprotect(source, kLarge, PROT_READ);
      about_to_stop.set();
      raise(SIGSTOP);
    });
    const Client client(pool_, ARCKFS_DELEGATE);
    EXPECT_EQ(client.open("file").pwrite(source, kLarge, 0).value(), kLarge);
  }));
  stopping.wait(writer);
  expect_file('a');
  writer.resume();
  writer.join();
  EXPECT_TRUE(Client(pool_).read("file") == std::string(kLarge, '\0'));
}

class FrequentEviction : public Eviction {
 protected:
  FrequentEviction() : Eviction("0.02") {}
};

// Makes a name, moves it and removes it. Each call fails unless the one before happened just once.
void churn_names(const Intruder& client, const std::string& name) {
  const arck::File file = client.root().open("d/" + name, O_RDWR | O_CREAT | O_EXCL).value();
  EXPECT_OK(file.pwrite("text", 4, 5000));
  EXPECT_OK(client.root().rename("d/" + name, client.root(), "e/" + name));
  EXPECT_OK(client.root().unlink("e/" + name));
}

TEST_F(FrequentEviction, AWriterStoppedAtRandomTearsNothing) {
  struct Counts {
    std::atomic<uint8_t> acknowledged = 'a';
    std::atomic<uint64_t> rounds;
    std::atomic<uint64_t> evictions;
  };
  const Shared<Counts> counts;
  const Event done;
  Random random(test_seed());
  run_as(kVictim, [](const Intruder& client) {
    client.mkdir("d");
    client.mkdir("e");
  });
  Child writer(as(kAttacker, [&](const Intruder& client) {
    const arck::File file = client.open("file");
    for (uint64_t evicted = 0; !done.is_set() && !HasFailure(); ++counts->rounds) {
      const std::string next(kBytes, static_cast<char>(counts->acknowledged + 1));
      EXPECT_OK(file.pwrite(next.data(), kBytes, 0));
      ++counts->acknowledged;
      churn_names(client, std::to_string(counts->rounds % 7));
      counts->evictions += std::exchange(evicted, client.control().evicted) != evicted ? 1 : 0;
    }
  }));
  const Client reader(pool_);
  while (counts->evictions < scaled(25, 1000) && writer.running() && !HasFailure()) {
    const uint64_t rounds = counts->rounds + 2;
    wait_until([&] { return counts->rounds >= rounds || !writer.running(); });
    usleep(random.below(2000));
    writer.stop();
    const std::string found = reader.read("file");
    EXPECT_TRUE(found == std::string(kBytes, found.at(0))) << "a write was torn";
    EXPECT_LE(static_cast<uint8_t>(found[0] - counts->acknowledged), 1) << "a write was lost";
    EXPECT_LE(reader.list("d").size() + reader.list("e").size(), 1U);
    writer.resume();
  }
  done.set();
  writer.join();
}

TEST_F(Eviction, WhoeverWaitsForTheVerifierCanBeKilled) {
  for (const bool dead : {false, true}) {
    const Event attached;
    const Event gone;
    Child waiter(as(kAttacker, [&](const Intruder& client) {
      const arck::File file = client.open("file");
      attached.set();
      gone.wait();
      write_at(file, 0, "needs a checkpoint");
      ADD_FAILURE() << "it wrote with no verifier";
    }));
    attached.wait(waiter);
    dead ? pool_.verifier().kill() : pool_.verifier().stop();
    gone.set();
    wait_until([&] {
      std::string place;
      std::ifstream("/proc/" + std::to_string(waiter.pid()) + "/wchan") >> place;
      return place == "arckfs_ask" || place == "serve_in_thread" || !waiter.running();
    });
    waiter.kill();
    dead ? pool_.restart_verifier() : pool_.verifier().resume();
    expect_file('a');
  }
}

}  // namespace
}  // namespace arckfs_test
