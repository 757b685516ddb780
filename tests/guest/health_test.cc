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

}  // namespace
}  // namespace arckfs_test
