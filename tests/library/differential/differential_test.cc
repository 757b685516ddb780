// Random calls from several processes give the same results and errnos on a pool as on tmpfs.
//
// Each round is played twice from one seed: on a tmpfs directory, which writes the transcript, and
// then on a fresh pool, which must repeat it. The processes take turns, so the order is the same.
#include <gtest/gtest.h>
#include <semaphore.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <deque>
#include <map>

#include "tests/library/differential/actor.h"
#include "tests/library/users.h"
#include "tests/support/child.h"
#include "tests/support/client.h"

namespace arckfs_test {
namespace {

constexpr size_t kMostActors = 4;
constexpr int kStepsInRound = 2500;

// Whom each actor becomes; nobody, to stay as the test is.
using Cast = std::vector<std::optional<User>>;

struct Turns {
  std::array<sem_t, kMostActors> of_actor;
  std::atomic<int> steps_left;
};

class Round {
 public:
  Round(Cast cast, Setting setting, uint64_t seed)
      : cast_(std::move(cast)), setting_(std::move(setting)), seed_(seed) {}

  void play_on_tmpfs() {
    const TempDirectory directory;
    require(chmod(directory.path().c_str(), 0777) == 0, "chmod");
    play([&] { return Side::on_tmpfs(directory.path()); });
  }

  void play_on_pool() {
    const auto persistence =
        Random(seed_).pick({Persistence::kVolatile, Persistence::kFlush, Persistence::kEadr,
                            on_device() ? Persistence::kAuto : Persistence::kMsync});
    const TempPool pool({.bytes = 128 * kMiB, .persistence = persistence, .mode = 0666});
    // Also keeps the verifier running, since other users may not be able to reach its program.
    const Client owner(pool);
    ASSERT_OK(owner.root().chmod("/", 0777));
    transcript_->rewind();
    play([&] { return Side::on_pool(pool.path(), seed_ % 2 == 0); });
    EXPECT_TRUE(transcript_->at_end()) << "the latest calls:\n" << transcript_->context();
  }

  void count_successes(std::map<std::string, int>& by_call) const {
    std::istringstream lines{std::string(transcript_->text())};
    std::string actor;
    std::string call;
    for (std::string rest; lines >> actor >> call && std::getline(lines, rest);) {
      if (rest.find(" = E") == std::string::npos) ++by_call[call];
    }
  }

 private:
  void play(const std::function<Side()>& enter) {
    for (sem_t& turn : turns_->of_actor) sem_init(&turn, 1, 0);
    turns_->steps_left = kStepsInRound;
    std::deque<Child> actors;
    for (size_t i = 0; i < cast_.size(); ++i) actors.emplace_back([&] { act(i, enter()); });
    sem_post(turns_->of_actor.data());
    wait_until([&] {
      return std::any_of(actors.begin(), actors.end(), [](Child& one) { return !one.running(); });
    });
    if (turns_->steps_left >= 0) {
      for (Child& actor : actors) actor.kill();
      return;
    }
    // They exit with files open and leases held.
    for (Child& actor : actors) actor.join();
    in_child([&] { Actor("survey", seed_, enter(), setting_, *transcript_).survey(); });
  }

  void act(size_t index, Side side) {
    if (const auto& user = cast_.at(index)) become(*user);
    const std::string name = std::to_string(index) + "/uid" + std::to_string(geteuid());
    Actor actor(name, seed_ * kMostActors + index, std::move(side), setting_, *transcript_);
    // Short turns make many hand-offs; long ones leave much for each to verify.
    const auto longest_turn = Random(~seed_).pick<uint64_t>({2, 10, 60, 400});
    Random random(~seed_ + index);
    for (;;) {
      require(TEMP_FAILURE_RETRY(sem_wait(&turns_->of_actor.at(index))) == 0, "sem_wait");
      for (uint64_t steps = random.between(1, longest_turn); steps > 0; --steps) {
        if (turns_->steps_left-- <= 0) {
          for (sem_t& turn : turns_->of_actor) sem_post(&turn);
          return;
        }
        actor.step();
      }
      sem_post(&turns_->of_actor.at(random.below(cast_.size())));
    }
  }

  Cast cast_;
  Setting setting_;
  uint64_t seed_;
  Shared<Turns> turns_;
  Shared<Transcript> transcript_;
};

Setting setting_here() {
  struct statvfs mount {};
  require(statvfs("/dev/shm", &mount) == 0, "statvfs /dev/shm");
  const bool executable = (mount.f_flag & ST_NOEXEC) == 0;
  const bool xattrs = getxattr("/dev/shm", "user.none", nullptr, 0) < 0 && errno == ENODATA;
  // A user namespace knows no other numbers.
  if (!is_root()) return {{geteuid()}, {getegid()}, executable, !in_kernel(), xattrs};
  return {{0, alice().uid, bob().uid, carol().uid},
          {0, alice().gid, bob().gid, kTeam, kTeam, kTeam},
          executable,
          !in_kernel(),
          xattrs};
}

void expect_same_as_tmpfs(const Cast& cast) {
  if (!Side::can_confine()) GTEST_SKIP() << "needs chroot, as root or in a user namespace";
  const uint64_t first_seed = test_seed();
  std::map<std::string, int> successes;
  const uint64_t rounds = on_device() ? scaled(1, 4) : scaled(8, 60);
  for (uint64_t seed = first_seed; seed < first_seed + rounds; ++seed) {
    SCOPED_TRACE("this round comes first with ARCKFS_SEED=" + std::to_string(seed));
    Round round(cast, setting_here(), seed);
    round.play_on_tmpfs();
    if (!testing::Test::HasFailure()) round.play_on_pool();
    if (testing::Test::HasFailure()) return;
    round.count_successes(successes);
  }
  std::cout << "calls that succeeded:";
  for (const auto& [call, count] : successes) std::cout << ' ' << call << ' ' << count;
  std::cout << '\n';
  if (rounds == 1) return;  // too few for the rarest
  for (const std::string& call : Actor::call_names()) EXPECT_GT(successes[call], 0) << call;
}

TEST(SameAsTmpfs, OneClient) { expect_same_as_tmpfs({std::nullopt}); }

TEST(SameAsTmpfs, ClientsOfRoot) {
  if (!is_root()) GTEST_SKIP() << "needs root";
  expect_same_as_tmpfs(Cast(3));
}

TEST(SameAsTmpfs, ClientsOfOneOrdinaryUser) {
  expect_same_as_tmpfs(is_root() ? Cast(3, alice()) : Cast(3));
}

TEST(SameAsTmpfs, ClientsOfSeveralUsers) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become other users";
  expect_same_as_tmpfs({std::nullopt, alice(), bob(), carol()});
}

}  // namespace
}  // namespace arckfs_test
