// A hosted verifier is replaced while a client is in mid-change.
#include <thread>

#include "tests/library/admin/scene.h"

namespace arckfs_test {
namespace {

TEST(Restart, AnUnlinkThatHadReturnedStillShowsInTheLinkCount) {
  if (in_kernel()) GTEST_SKIP() << "the module outlives its verifier";
  const TempPool pool;
  const Client watcher(pool);
  watcher.create("kept");
  ASSERT_OK(watcher.root().link("kept", watcher.root(), "removed"));
  const arck::File kept = watcher.open("kept");
  const Event stuck;
  Child holder([&] {
    const Client client(pool);
    ASSERT_OK(client.root().unlink("removed"));
    get_stuck_writing(client.create("new"), stuck);  // under the directory's lease
  });
  stuck.wait(holder);

  const uint64_t old = watcher.pool().status()->daemon_pid;
  ASSERT_EQ(kill(static_cast<pid_t>(old), SIGKILL), 0);
  wait_until([&] { return watcher.pool().status()->daemon_pid != old; });
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    kill(holder.pid(), SIGKILL);
  });
  EXPECT_EQ(kept.stat()->st_nlink, 1U);
}

}  // namespace
}  // namespace arckfs_test
