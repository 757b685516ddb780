// Far more threads than there are processors or workers: all finish, and they hold up nobody else.
#include <csignal>
#include <deque>
#include <fstream>
#include <latch>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/rig/insides.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

namespace libfs = arckfs_internal::libfs;

constexpr int kThreads = ARCKFS_MAX_WORKERS + 44;

struct Crowds : TwoClients {
  libfs::Client& inside() const { return *one.pool().get()->client(); }
  arck::File open_log() const { return one.open("log", O_WRONLY | O_CREAT | O_APPEND); }

  static std::vector<std::jthread> start(int count, const std::function<void(int)>& body) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back([body, i] { EXPECT_NO_THROW(body(i)); });
    return threads;
  }

  // Each thread appends until the other client has taken the file away several times.
  void append_beside_rival(bool shares_descriptor) {
    const arck::File common = open_log();
    std::array<int, kThreads> written{};
    std::atomic<bool> is_over = false;
    std::latch ready(kThreads + 1);
    std::latch under_way(kThreads);
    {
      const auto threads = start(kThreads, [&](int thread) {
        const arck::File own = open_log();
        ready.arrive_and_wait();
        for (int& lines = written[thread]; lines == 0 || (!is_over && lines < 2000);) {
          write_next(shares_descriptor ? common : own,
                     std::to_string(thread) + ' ' + std::to_string(lines) + '\n');
          if (++lines == 1) under_way.count_down();
        }
      });
      ready.arrive_and_wait();
      for (uint64_t i = 0; i < scaled(5, 100); ++i) EXPECT_OK(two.root().stat("log"));
      under_way.wait();
      is_over = true;
    }
    std::array<int, kThreads> found{};
    std::istringstream text(two.read("log"));
    for (size_t thread = 0, line = 0; text >> thread >> line;) ASSERT_EQ(line, found.at(thread)++);
    EXPECT_EQ(found, written);
  }

  // While the test holds a lock that change() needs, more threads than there are workers call that.
  void crowd_behind(libfs::VersionLock& lock,
                    const std::function<void()>& change) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const auto announced = [&] {
      return std::ranges::count_if(inside().control.workers, [](const arckfs_worker& worker) {
        return arckfs_internal::load_once(worker.announced) != 0;
      });
    };
    lock.lock();
    const std::jthread first(change);
    wait_until([&] { return lock.has_sleepers(); });
    std::array<std::atomic<pid_t>, kThreads> ids{};
    const auto others = start(kThreads, [&](int thread) {
      ids[thread] = gettid();
      change();
    });
    for (const auto& id : ids) wait_until([&] { return is_asleep(id); });
    EXPECT_LE(announced(), 2);
    if (!HasFailure()) one.create("unrelated", "gets a worker");
    lock.unlock();
  }

  static bool is_asleep(pid_t thread) {
    std::string line;
    std::getline(std::ifstream("/proc/" + std::to_string(thread) + "/stat"), line);
    return line.find(") S ") != std::string::npos;
  }
};

TEST_F(Crowds, AppendAtOneDescriptorBesideARival) { append_beside_rival(true); }
TEST_F(Crowds, AppendAtADescriptorEachBesideARival) { append_beside_rival(false); }

TEST_F(Crowds, AppendersWaitOutsideTheirCalls) {
  const arck::File log = open_log();
  write_next(log, "x");
  // To open the file would need its lock too.
  crowd_behind(log.get()->node()->lock, [&] { log.pwrite("x", 1, 0).value(); });
  EXPECT_EQ(two.read("log"), std::string(kThreads + 2, 'x'));
}

TEST_F(Crowds, OverwritersWaitOutsideTheirCalls) {
  const arck::File file = one.create("f", "old");
  auto& range = const_cast<libfs::PaddedLock&>(inside().locks.of_page(*file.get()->node(), 0));
  crowd_behind(range, [&] { write_at(file, 0, "new"); });
  EXPECT_EQ(two.read("f"), "new");
}

TEST_F(Crowds, ThoseThatFindNoWorkerGetOneThatIsLeftIdle) {
  one.create("f", "text");
  std::deque<libfs::Call> calls;
  for (int i = 0; i < ARCKFS_MAX_WORKERS; ++i) calls.emplace_back(inside());
  std::array<std::atomic<pid_t>, 40> ids{};
  const auto threads = start(ids.size(), [&](int thread) {
    ids[thread] = gettid();
    EXPECT_EQ(one.stat("f").st_size, 4);
  });
  for (const auto& id : ids) wait_until([&] { return is_asleep(id); });
  calls.pop_back();
}

TEST_F(Crowds, AThreadThatKeepsCallingLetsOthersHaveItsWorker) {
  one.create("f", "text");
  std::deque<libfs::Call> calls;
  for (int i = 0; i < ARCKFS_MAX_WORKERS; ++i) calls.emplace_back(inside());
  std::atomic<pid_t> id = 0;
  std::atomic<bool> was_served = false;
  const std::jthread waiter([&] {
    id = gettid();
    const libfs::Call call(inside());
    was_served = true;
  });
  wait_until([&] { return is_asleep(id); });
  calls.pop_back();
  calls.emplace_back(inside());
  EXPECT_TRUE(was_served);
  calls.clear();
}

// The holder's source ends in a page that it cannot read, so it stops with its locks held.
TEST_F(Crowds, MembersOfATrustGroupOutliveALocksHolderAndSomeOfItsWaiters) {
  constexpr int kMembers = 12;
  const Client member(pool, 0, "team");
  const arck::File log = member.open("log", O_WRONLY | O_CREAT | O_APPEND);
  const Event stuck;
  Child holder([&] {
    static const Event* last_words = nullptr;
    last_words = &stuck;
    signal(SIGSEGV, [](int) {
      last_words->set();
      pause();
    });
    auto* source =
        static_cast<char*>(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    require(mprotect(source + 4096, 4096, PROT_NONE) == 0, "mprotect");
    log.write(source, 8192).value();
  });
  stuck.wait(holder);
  std::deque<Child> members;
  for (int i = 0; i < kMembers; ++i) {
    const Event started;
    Child& child = members.emplace_back([&] {
      started.set();
      for (int line = 0; line < 200; ++line) write_next(log, "x");
    });
    started.wait(child);
    wait_until([&] { return is_asleep(child.pid()); });
  }
  for (int i = 0; i < 2; ++i, members.pop_front()) members.front().kill();
  holder.kill();
  for (Child& child : members) child.join();
  EXPECT_EQ(two.read("log"), std::string(members.size() * 200, 'x'));
}

}  // namespace
}  // namespace arckfs_test
