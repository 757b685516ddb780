// What the log, `arckfs status` and its metrics say of evictions and of the verifier.
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/guest/rival.h"
#include "tests/guest/service.h"
#include "tests/library/users.h"

namespace arckfs_test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// What it prints, whether or not it succeeds. The way to the build may be closed to other users.
Names status(const std::string& options, uid_t user = 0) {
  const std::string uid = std::to_string(user);
  return run({"env", "--chdir", built("."), "setpriv", "--reuid", uid, "--regid", uid,
              "--clear-groups", "sh", "-c", "./arckfs status " + options + " || true"});
}

nlohmann::json status_as_json(uid_t user = 0) {
  std::string text;
  for (const std::string& line : status("--json", user)) text += line;
  return nlohmann::json::parse(text);
}

auto has_metric(const std::string& name, int value) {
  return Contains("arckfs_" + name + "{pool=\"" + node_of(kDevice) + "\"} " +
                  std::to_string(value));
}

void expect_verifier(const std::string& state) {
  EXPECT_EQ(status_as_json()["verifier"], state);
  EXPECT_THAT(status("--prometheus", bob().uid), has_metric("verifier_up", state == "up" ? 1 : 0));
}

TEST_F(Systemd, StatusSaysThatTheVerifierIsDown) {
  expect_verifier("up");
  {
    const Client holder(pool);
    holder.create("f", "text");
    const std::string pid = service.property("MainPID");
    service.systemctl("stop");
    expect_verifier("down");
    EXPECT_THAT(status(""), Contains(HasSubstr("The verifier is down")));
    EXPECT_THAT(kernel_logged("pid " + pid + ", is down"), Not(IsEmpty()));
    service.start();
  }
  // With no client left, the pool stops too.
  service.systemctl("stop");
  expect_verifier("down");
  service.start();
}

TEST_F(Systemd, StatusSaysThatTheVerifierIsHung) {
  Rival rival(pool, "text");
  const Client holder(pool);
  holder.create("f", "text");
  service.signal(SIGSTOP);
  wait_until([] { return status_as_json()["verifier"] == "unresponsive"; });
  // Now the controller waits for it too.
  rival.ask();
  expect_verifier("unresponsive");
  EXPECT_THAT(status(""), Contains(HasSubstr("The verifier is unresponsive")));
  wait_until([] { return !kernel_logged("the verifier has not answered").empty(); });
  service.signal(SIGCONT);
  rival.join();
  expect_verifier("up");
}

struct ShortTerm : Systemd {
  ShortTerm() : Systemd("Environment=\"OPTIONS=--lease-term 1\"") {}
};

TEST_F(ShortTerm, AnEvictionIsLoggedCountedAndShownToRootAndItsUser) {
  const std::string name = "two\nlines\xff";
  {
    const Client owner(pool);
    owner.create(name, "text");
    ASSERT_OK(owner.root().chmod(name, 0666));
  }
  static const Event* stuck_in_write = nullptr;
  const Event stuck;
  Child writer([&] {
    become(alice());
    stuck_in_write = &stuck;
    const Client client(pool);
    const arck::File file = client.open(name);
    signal(SIGSEGV, [](int) {
      for (stuck_in_write->set();;) pause();
    });
    const void* unreadable = mmap(nullptr, 4, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static_cast<void>(file.pwrite(unreadable, 4, 0));
  });
  stuck.wait(writer);
  EXPECT_EQ(status_as_json()["evictions"], 0);
  EXPECT_EQ(Client(pool).read(name), "text");
  const ino_t inode = Client(pool).stat(name).st_ino;
  const std::string pid = std::to_string(writer.pid());
  writer.kill();

  EXPECT_THAT(kernel_logged("evicted pid " + pid + ","),
              ElementsAre(AllOf(HasSubstr("uid " + std::to_string(alice().uid)),
                                testing::EndsWith("inode " + std::to_string(inode)))));
  EXPECT_THAT(status("--prometheus"), has_metric("evictions_total", 1));
  EXPECT_THAT(status(""), Contains(AllOf(HasSubstr(pid), HasSubstr("/two\\nlines\\xff"))));
  const nlohmann::json own = status_as_json(alice().uid)["recent_evictions"].at(0);
  EXPECT_EQ(own["pid"], writer.pid());
  EXPECT_EQ(own["uid"], alice().uid);
  EXPECT_EQ(own["inode"], inode);
  const nlohmann::json others = status_as_json(bob().uid)["recent_evictions"].at(0);
  for (const char* key : {"pid", "uid", "inode", "path"}) EXPECT_TRUE(others[key].is_null()) << key;
}

}  // namespace
}  // namespace arckfs_test
