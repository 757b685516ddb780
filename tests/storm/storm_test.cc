// Honest clients lose nothing, whoever is killed or stopped.
//
// The seed fixes every choice, but not the scheduler, so a replay may need several tries.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <map>
#include <memory>

#include "tests/storm/daemon.h"
#include "tests/storm/sheets.h"
#include "tests/storm/worker.h"
#include "tests/support/child.h"
#include "tests/support/client.h"
#include "tests/support/pool_file.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr uint64_t kKillsInStorm = 100;

using Tally = std::map<std::string, uint64_t>;

class Storm {
 public:
  Storm(uint64_t seed, Tally& tally)
      : trusting_(seed % 2 == 0),
        random_(seed),
        tally_(tally),
        pool_({.bytes = 64 * kMiB,
               .persistence = random_.pick({Persistence::kFlush, Persistence::kVolatile})}) {}

  void run() {
    prepare_pool(pool_);
    make_sheets(Client(pool_));
    ledger_->has_sheets = true;
    for (bool& member : ledger_->members) member = trusting_ && !random_.one_in(4);
    for (size_t role = 0; role < kWorkers; ++role) start(role);
    while (kills_ < kKillsInStorm) {
      let_work(random_.below(kWorkers), random_.pick({0, 1, 5, 30}));
      disturb();
    }
    // Everyone who is left carries on without an error.
    for (size_t role = 0; role < kWorkers; ++role) let_work(role, 10);
    finish();
    audit(pool_, *ledger_);
    for (size_t i = 0; i < kCountNames.size(); ++i)
      tally_[kCountNames.at(i)] += ledger_->counts.at(i);
  }

 private:
  void start(size_t role) {
    const uint64_t seed = random_.next();
    workers_.at(role) = std::make_unique<Child>([&] { work(pool_, *ledger_, role, seed); });
  }

  // Waits for a worker to take some steps. Throws if any has failed.
  void let_work(size_t role, uint64_t steps) {
    const uint64_t goal = ledger_->steps.at(role) + steps;
    const auto all_running = [&] {
      return std::ranges::all_of(workers_, [](const auto& worker) { return worker->running(); });
    };
    wait_until([&] { return ledger_->steps.at(role) >= goal || !all_running(); });
    linger();
    promise(all_running() && !testing::Test::HasFailure(), "a worker failed");
  }

  // Brief, because a process that is stopped inside an operation holds up the others.
  void linger() { usleep(static_cast<useconds_t>(random_.below(random_.pick({100U, 3000U})))); }

  void disturb() {
    const size_t role = random_.below(kWorkers);
    const uint64_t choice = random_.below(22);
    if (choice >= 20) {
      strike_long_verdicts(role);
    } else if (choice < 9) {
      // Usually once it is past its start.
      if (!random_.one_in(5)) let_work(role, 1);
      replace(role);
    } else if (choice < 12) {
      kill_daemon();
    } else if (choice < 18) {
      stop_worker(role);
    } else {
      stop_daemon(role);
    }
  }

  void replace(size_t role) {
    workers_.at(role)->kill();
    ++kills_;
    ++tally_[role < kWriters ? "kills of writers" : "kills of readers"];
    tally_["of those, members of a trust group"] += ledger_->members.at(role) ? 1 : 0;
    start(role);
  }

  // Finding it takes requests, so no process may be stopped.
  const Daemon& daemon() {
    if (!daemon_) daemon_ = std::make_unique<Daemon>(pool_);
    promise(!daemon_->has_ended(), "the verifier died by itself");
    return *daemon_;
  }

  void kill_daemon() {
    const Daemon& victim = daemon();
    linger();
    victim.kill();
    daemon_.reset();
    ++kills_;
    ++tally_["kills of the verifier"];
  }

  // Others queue up behind the stopped one, and then it or the verifier may die.
  void stop_worker(size_t role) {
    const uint64_t sequel = random_.below(5);
    if (sequel == 0) daemon();
    workers_.at(role)->stop();
    ++tally_[role < kWriters ? "stops of writers" : "stops of readers"];
    linger();
    if (sequel == 1) return replace(role);
    if (sequel == 0) kill_daemon();
    linger();
    workers_.at(role)->resume();
  }

  // Requests queue up, and then their sender or the verifier may die.
  void stop_daemon(size_t role) {
    const Daemon& stopped = daemon();
    stopped.stop();
    ++tally_["stops of the verifier"];
    linger();
    if (random_.one_in(3)) replace(role);
    if (random_.one_in(4)) return kill_daemon();
    stopped.resume();
  }

  // Every writer has two long verdicts at once. The verifier is stopped in one, if that can be
  // caught, and then it or a worker dies.
  void strike_long_verdicts(size_t role) {
    const Daemon& stopped = daemon();
    for (std::atomic<bool>& must_stamp : ledger_->must_stamp) must_stamp = true;
    for (uint64_t skipped = random_.below(2 * kWriters - 1); skipped != 0; --skipped) {
      if (!await_backlog(true) || !await_backlog(false)) break;
    }
    await_backlog(true);
    stopped.stop();
    const bool kills_verifier = !random_.one_in(3);
    if (!kills_verifier || random_.one_in(3)) replace(role);
    if (!kills_verifier) {
      tally_["interrupted backlogs that outlived a worker"] += has_backlog() ? 1 : 0;
      return stopped.resume();
    }
    linger();
    tally_["interrupted backlogs that outlived the verifier"] += has_backlog() ? 1 : 0;
    kill_daemon();
  }

  bool has_backlog() const { return file_ && file_->state().backlog != 0; }

  // False if it gives up.
  bool await_backlog(bool wanted) const {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
    while (has_backlog() != wanted) {
      if (std::chrono::steady_clock::now() > end) return false;
      usleep(20);
    }
    return true;
  }

  // Either everyone leaves in good order, or everything dies at once.
  void finish() {
    if (random_.one_in(2)) {
      ledger_->over = true;
      for (const auto& worker : workers_) worker->join();
      return;
    }
    daemon().stop();
    for (const auto& worker : workers_) worker->kill();
    kill_daemon();
  }

  const bool trusting_;  // most workers are in one trust group
  Random random_;
  Tally& tally_;
  TempPool pool_;
  const std::unique_ptr<PoolFile> file_ = on_device() ? nullptr : std::make_unique<PoolFile>(pool_);
  Shared<Ledger> ledger_;
  std::array<std::unique_ptr<Child>, kWorkers> workers_;
  std::unique_ptr<Daemon> daemon_;
  uint64_t kills_ = 0;
};

char state_of(uint64_t pid) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status);
  return status.at(status.rfind(')') + 2);
}

// Otherwise a successor could look at what the dead left, and then have it change underfoot.
TEST(Kill, ACallDoesNotLandAfterItsCallerHasDied) {
  const TempPool pool;
  const Client client(pool);
  for (const char* path : {"from", "from/box", "to"}) client.mkdir(path);
  const Event ready;
  const Event go;
  const Event calling;
  Child mover([&] {
    const Client own(pool);
    for (const char* path : {"from/box", "to/."}) own.stat(path);  // so only the move is asked for
    ready.set();
    go.wait();
    calling.set();
    own.root().rename("from/box", own.root(), "to/box").value();
  });
  ready.wait(mover);
  const Daemon daemon(pool);
  daemon.stop();
  wait_until([&] { return state_of(daemon.pid()) == 'T'; });
  go.set();
  calling.wait(mover);
  wait_until([&] { return !mover.running() || state_of(mover.pid()) == 'S'; });
  mover.kill();
  daemon.resume();
  EXPECT_EQ(client.list("from"), Names{"box"});
}

// Clients replace a verifier that crashes without a word, so only its parent can tell. Returns how
// many had been killed.
uint64_t reap_verifiers() {
  uint64_t killed = 0;
  for (int status = 0; waitpid(-1, &status, WNOHANG) > 0;) {
    if (!WIFSIGNALED(status)) continue;
    EXPECT_EQ(WTERMSIG(status), SIGKILL) << "a verifier crashed";
    ++killed;
  }
  return killed;
}

TEST(KillStorm, LosesNothingAndTearsNothing) {
  require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "adopt the verifiers");
  const uint64_t first_seed = test_seed();
  const uint64_t storms = scaled(400, 10'000) / kKillsInStorm;
  Tally tally;
  uint64_t reaped = 0;
  for (uint64_t seed = first_seed; seed < first_seed + storms; ++seed) {
    SCOPED_TRACE("this storm comes first with ARCKFS_SEED=" + std::to_string(seed));
    ASSERT_NO_THROW(Storm(seed, tally).run());
    reaped += reap_verifiers();
    ASSERT_FALSE(HasFailure());
  }
  EXPECT_EQ(reaped, tally["kills of the verifier"]);
  const uint64_t kills =
      tally["kills of writers"] + tally["kills of readers"] + tally["kills of the verifier"];
  std::cout << kills << " kills, with nothing lost\n";
  for (const auto& [what, count] : tally) {
    std::cout << std::setw(10) << count << "  " << what << '\n';
    // Where a kill lands is luck, which only a long run evens out.
    EXPECT_TRUE(count > 0 || (what.starts_with("interrupted") && !long_run())) << what;
  }
}

}  // namespace
}  // namespace arckfs_test
