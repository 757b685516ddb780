// Callers borrow and return copy threads, which are meanwhile stopped, or fall asleep.
#include "libfs/client/copy_threads.h"

#include <csignal>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using arckfs_internal::libfs::CopyThreads;
using arckfs_internal::libfs::Errand;
using arckfs_internal::libfs::Teams;

// No caller counts as one of a team that has no processors.
Teams unbound(size_t threads) { return {{{{}, threads}}}; }

class Script final : public Errand {
 public:
  Script(std::function<void()> helping, std::function<void()> leading)
      : helping_(std::move(helping)), leading_(std::move(leading)) {}

 private:
  size_t hands_for(size_t /*team*/) const override { return 2; }
  void help(size_t /*team*/) override { helping_(); }
  void lead(size_t /*team*/) override { leading_(); }

  const std::function<void()> helping_;
  const std::function<void()> leading_;
};

TEST(CopyThreadsTest, TheCallerAndItsSignalsWaitForAThreadThatHasBegun) {
  static std::atomic<bool> ended = false;
  static std::atomic<int> handled_after_the_end = 0;
  signal(SIGUSR1, [](int) { handled_after_the_end += ended ? 1 : -1; });
  CopyThreads threads(unbound(1));
  const Event begun;
  const auto slowly = [&] {
    begun.set();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ended = true;
  };
  Script errand(slowly, [&] {
    begun.wait();
    raise(SIGUSR1);
  });
  threads.run(errand);
  EXPECT_TRUE(ended);
  EXPECT_EQ(handled_after_the_end, 1);
  signal(SIGUSR1, SIG_DFL);
}

TEST(CopyThreadsTest, TheCallerWorksAloneIfNoThreadCanStart) {
  arckfs_internal::libfs::ThreadKit kit = *arckfs_internal::libfs::thread_kit;
  kit.start = [](void (*)(void*), void*) -> void* { return nullptr; };
  CopyThreads threads(unbound(2), kit);
  int led = 0;
  Script errand([] { ADD_FAILURE(); }, [&] { ++led; });
  threads.run(errand);
  threads.run(errand);
  EXPECT_EQ(led, 2);
}

TEST(CopyThreadsTest, EachPartOfEachErrandIsDoneOnce) {
  constexpr int kCallers = 3;
  const uint64_t seed = test_seed();
  CopyThreads threads(unbound(2));
  std::atomic<uint64_t> helped = 0;
  std::atomic<int> callers_left = kCallers;
  std::atomic<bool> stopped = false;
  const auto call = [&](int caller) {
    Random random(seed + caller);
    while (helped < (on_device() ? 100 : scaled(300, 30'000))) {
      std::array<int, 8> parts{};
      std::atomic<size_t> next = 0;
      const auto work = [&] {
        for (size_t part = 0; (part = next++) < parts.size();) ++parts[part];
      };
      const auto help = [&] {
        EXPECT_FALSE(stopped);
        ++helped;
        work();
      };
      // On a busy machine a thread gets its turn only if the caller pauses.
      Script errand(help, [&] {
        if (random.one_in(2)) usleep(random.below(50));
        work();
      });
      threads.run(errand);
      ASSERT_EQ(std::ranges::count(parts, 1), parts.size());
      if (random.one_in(4)) usleep(random.below(300));
    }
  };
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      call(caller);
      --callers_left;
    });
  }
  for (; callers_left != 0; usleep(20'000)) {
    threads.while_stopped([&] {
      stopped = true;
      usleep(200);
      stopped = false;
    });
  }
}

}  // namespace
}  // namespace arckfs_test
