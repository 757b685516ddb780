// The unit and the udev rule, under real systemd. The guest has two NVDIMMs.
#include "tests/guest/service.h"

#include <gmock/gmock.h>

#include <csignal>

#include "tests/guest/rival.h"
#include "tests/guest/workload.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Systemd, RestartsAVerifierKilledAmongHandOffsAndNothingIsLost) {
  Random random(test_seed());
  prepare_pool(pool);
  const Shared<Ledger> ledger;
  const Client watcher(pool);
  Workload workload(pool, *ledger, random);
  const uint64_t kills = scaled(3, 60);
  for (uint64_t i = 0; i < kills; ++i) {
    workload.advance(random.between(1, scaled(3, 10)));
    const auto pid = static_cast<pid_t>(watcher.pool().status()->daemon_pid);
    usleep(static_cast<useconds_t>(random.below(50'000)));
    require(pid > 0 && kill(pid, SIGKILL) == 0, "kill");
  }
  workload.advance(3);
  workload.finish();
  audit(pool, *ledger);
  EXPECT_EQ(service.number("NRestarts"), kills);
}

TEST_F(Systemd, WhileTheVerifierIsDownHoldersWorkAndHandOffsWait) {
  Rival rival(pool, "third");
  const Client holder(pool);
  const arck::File file = holder.create("f", "first");
  write_at(file, 0, "again");
  const uint64_t verified = holder.pool().status()->verifications;

  service.systemctl("stop");
  write_at(file, 0, "third");
  holder.create("new", "made meanwhile");
  EXPECT_EQ(contents(file), "third");
  rival.ask();
  EXPECT_EQ(service.property("ActiveState"), "inactive");
  EXPECT_FALSE(rival.answered());

  service.start();
  rival.join();
  EXPECT_GT(holder.pool().status()->verifications, verified);
  EXPECT_EQ(Client(pool).read("new"), "made meanwhile");
}

TEST_F(Systemd, TheJournalNamesTheFileRulePidAndUidOfARollback) {
  const Client owner(pool);
  owner.pool().umask(0);
  ASSERT_OK(owner.root().mkdir("common", 0777));
  ASSERT_OK(owner.root().mkdir("common/two\nlines", 0777));
  owner.create("common/two\nlines/f", "text");

  // The way to the build may be closed to other users.
  const std::string uid = std::to_string(bob().uid);
  Child vandal({"env", "--chdir", built("."), "setpriv", "--reuid", uid, "--regid", uid,
                "--clear-groups", "./arckfs-vandal", pool.path(), "common/two\nlines"},
               STDOUT_FILENO);
  vandal.join();
  pool.expect_rollbacks(1);
  EXPECT_EQ(owner.read("common/two\nlines/f"), "text");
  EXPECT_THAT(service.logged("rolled back"),
              ElementsAre(AllOf(HasSubstr("/common/two\\nlines"),
                                HasSubstr(owner.pool().status()->rollback_rule),
                                ContainsRegex("pid " + std::to_string(vandal.pid()) + "\\b"),
                                ContainsRegex("uid " + uid + "\\b"))));
}

TEST(Watchdog, IsFedAndReplacesAVerifierThatHangsInAHandOff) {
  const Service service(kDevice, 0666, "WatchdogSec=5");
  const TempPool pool(service.start());
  // A start sets the time too, so look for a change within one life.
  for (bool fed = false; !fed;) {
    const uint64_t restarts = service.number("NRestarts");
    ASSERT_LT(restarts, 3U);
    const uint64_t time = service.number("WatchdogTimestampMonotonic");
    while (service.number("WatchdogTimestampMonotonic") == time) usleep(500'000);
    fed = service.property("SubState") == "running" && service.number("NRestarts") == restarts;
  }

  Rival rival(pool, "text");
  const Client holder(pool);
  holder.create("f", "text");
  const uint64_t hung = holder.pool().status()->daemon_pid;
  service.signal(SIGSTOP);
  rival.ask();
  rival.join();
  // systemd resumes it as it aborts it, so the answer may have come before its successor.
  wait_until([&] {
    const uint64_t now = holder.pool().status()->daemon_pid;
    return now != hung && now != 0;
  });
  EXPECT_NE(service.logged("Watchdog timeout"), Names{});
}

TEST(Hosted, TheUnitServesAFileThatATeamShares) {
  const TempDirectory directory;
  const std::string path = directory.path() + "/team pool";
  const Service service(path, 0660);
  require(chown(path.c_str(), alice().uid, kTeam) == 0, "chown");
  const TempPool pool(service.start());
  ASSERT_OK(Client(pool).root().chown("/", 0, kTeam));

  const auto as = [&](const User& user, const std::function<void(const Client&)>& body) {
    const uint64_t main_pid = service.number("MainPID");
    in_child([&] {
      become(user);
      const Client client(pool);
      EXPECT_STREQ(client.pool().status()->controller, "hosted");
      EXPECT_EQ(client.pool().status()->daemon_pid, main_pid);
      body(client);
    });
  };
  as(alice(), [](const Client& client) { client.create("f", "hers"); });
  // This client starts a verifier on demand meanwhile, which the service must replace.
  const Client bystander(pool);
  service.signal(SIGKILL);
  EXPECT_EQ(bystander.read("f"), "hers");
  wait_until([&] { return service.number("NRestarts") > 0; });
  service.start();
  as(bob(), [](const Client& client) { EXPECT_EQ(client.read("f"), "hers"); });
  in_child([&] {
    become(carol());
    EXPECT_FAILS(arck::Pool::attach(path), EACCES);
  });
}

TEST(Udev, StartsTheServiceOfEachDeviceThatHoldsAPool) {
  const Service service(kDevice, 0666);
  run({"systemctl", "start", "systemd-udevd"});
  run({"udevadm", "trigger", "--settle", "--action=add", "--subsystem-match=dax"});
  const auto wants = [](const std::string& device) {
    return run({"udevadm", "info", "--query=property", "--property=SYSTEMD_WANTS", device});
  };
  ASSERT_THAT(wants(kDevice), ElementsAre(HasSubstr("arckfs-verifier@")));
  EXPECT_EQ(wants("/dev/dax1.0"), Names{});
  wait_until([&] { return service.property("ActiveState") == "active"; });
  EXPECT_STREQ(arck::Pool::attach(node_of(kDevice))->status()->controller, "kernel");
}

}  // namespace
}  // namespace arckfs_test
