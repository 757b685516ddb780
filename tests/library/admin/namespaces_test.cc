// Processes in different pid and mount namespaces share a pool, and outlive each other.
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "tests/library/admin/scene.h"

namespace arckfs_test {
namespace {

constexpr int kNewNamespaces = CLONE_NEWPID | CLONE_NEWNS;

bool may_unshare() {
  const Event done;
  in_child([&] {
    if (unshare(kNewNamespaces) == 0 &&
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0) {
      done.set();
    }
  });
  return done.is_set();
}

// Runs body(pool) as process 1 of new namespaces, where the pool has another path. Killing the
// returned process kills all that are in them.
Child contain(const TempPool& pool, const std::string& name, Shared<pid_t>& pid,
              const std::function<void(const Client&)>& body) {
  const std::string directory = pool.directory() + "/" + name;
  const std::string path = directory / std::filesystem::path(pool.path()).filename();
  std::filesystem::create_directory(directory);
  const std::ofstream made(path);
  return Child([&] {
    require(unshare(kNewNamespaces) == 0, "unshare");
    const pid_t first = fork();
    require(first >= 0, "fork");
    if (first != 0) {
      *pid = first;
      int status = 0;
      ASSERT_EQ(waitpid(first, &status, 0), first);
      ASSERT_EQ(status, 0);
      return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, name.c_str());
    require(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                mount("proc", "/proc", "proc", 0, nullptr) == 0 &&
                mount(pool.path().c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0,
            "mount");
    ASSERT_EQ(getpid(), 1);
    const TempPool inside(Served{path});
    body(Client(inside));
  });
}

// The first to attach starts a hosted pool's verifier, in its own namespaces.
class Namespaces : public testing::TestWithParam<bool /* the first dies */> {};

TEST_P(Namespaces, TheDeathOfOneFreesItsLeasesAndLocks) {
  if (!may_unshare()) GTEST_SKIP() << "this user may not make pid and mount namespaces";
  const bool first_dies = GetParam();
  const TempPool pool;
  const Event first_attached;
  const Event both_attached;
  const Event stuck;
  Shared<pid_t> victim_pid;
  Shared<pid_t> survivor_pid;
  const auto arrive = [&](const Client& client, bool first) {
    // A number that means another process here would be worse than none.
    EXPECT_EQ(client.pool().status()->daemon_pid != 0, first && !on_device());
    (first ? first_attached : both_attached).set();
    both_attached.wait();
  };
  const auto victim_life = [&](const Client& client) {
    arrive(client, first_dies);
    const arck::File file = client.create("file", "acknowledged");
    ASSERT_OK(file.lock(F_SETLK, range(F_WRLCK)));
    ASSERT_OK(client.root().commit());
    write_at(file, 0, "A");
    get_stuck_writing(file, stuck);
  };
  const auto survivor_life = [&](const Client& client) {
    arrive(client, !first_dies);
    stuck.wait();
    const arck::File file = client.open("file");
    EXPECT_EQ(contents(file), "Acknowledged");
    ASSERT_OK(file.lock(F_SETLKW, range(F_WRLCK)));
    write_at(file, 12, ", and more");
  };
  const auto start = [&](bool victim) {
    return victim ? contain(pool, "victim", victim_pid, victim_life)
                  : contain(pool, "survivor", survivor_pid, survivor_life);
  };
  Child first = start(first_dies);
  first_attached.wait(first);
  Child second = start(!first_dies);
  Child& victim = first_dies ? first : second;
  stuck.wait(victim);

  // Both are process 1 to themselves.
  Json status = status_with_waits(pool, 1);
  EXPECT_EQ(status["waits"][0]["pid"], *survivor_pid);
  EXPECT_EQ(status["waits"][0]["holder"]["command"], "victim");
  EXPECT_EQ(status["waiting_for_pid"], *victim_pid);
  EXPECT_EQ(status["locks"][0]["pid"], *victim_pid);
  std::string command;
  std::ifstream("/proc/" + status["daemon_pid"].dump() + "/comm") >> command;
  EXPECT_EQ(command, "arckfs-verifier");
  if (first_dies) {
    Json inside = status_of(pool, {"nsenter", "--pid", "--mount", "--root", "--wd=.", "--target",
                                   std::to_string(*survivor_pid)});
    EXPECT_EQ(inside["waits"][0]["pid"], 1);
    EXPECT_TRUE(inside["waits"][0]["holder"]["pid"].is_null()) << inside;
    EXPECT_TRUE(inside["waiting_for_pid"].is_null()) << inside;
    EXPECT_TRUE(inside["daemon_pid"].is_null()) << inside;
  }

  victim.kill();
  (first_dies ? second : first).join();
  EXPECT_EQ(Client(pool).read("file"), "Acknowledged, and more");
}

TEST(PidNamespaces, ALocksHolderIsNumberedAsTheAskerKnowsIt) {
  if (!may_unshare()) GTEST_SKIP() << "this user may not make pid and mount namespaces";
  const TempPool pool;
  const Client outside(pool);
  const arck::File file = outside.create("file");
  const auto holder_of = [](const arck::File& locked) {
    struct flock lock = range(F_WRLCK);
    EXPECT_EQ(arckfs_lock(locked.get(), F_GETLK, &lock), 0);
    EXPECT_EQ(lock.l_type, F_WRLCK);
    return lock.l_pid;
  };
  const Event locked;
  Shared<pid_t> holder_pid;
  Shared<pid_t> sibling_pid;
  Child holder = contain(pool, "holder", holder_pid, [&](const Client& client) {
    const arck::File own = client.open("file");
    ASSERT_OK(own.lock(F_SETLK, range(F_WRLCK)));
    for (locked.set();;) pause();
  });
  locked.wait(holder);
  wait_until([&] { return *holder_pid != 0; });
  EXPECT_EQ(holder_of(file), *holder_pid);
  contain(pool, "sibling", sibling_pid, [&](const Client& client) {
    EXPECT_EQ(holder_of(client.open("file")), 0);
  }).join();
}

INSTANTIATE_TEST_SUITE_P(Containers, Namespaces, testing::Values(true, false),
                         named({"FirstDies", "SecondDies"}));

}  // namespace
}  // namespace arckfs_test
