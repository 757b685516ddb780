// A DAX device's locks are those of its node, so a second node would let two verifiers in.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <fstream>

#include "tests/guest/service.h"

namespace arckfs_test {
namespace {

void expect_one_node_only(const TempPool& pool) {
  const Client holder(pool);
  holder.create("f", "text");
  struct stat device {};
  require(stat(kDevice, &device) == 0, "stat");
  const TempDirectory directory;
  const std::string elsewhere = directory.path() + "/dax0.0";
  for (const std::string& node : {elsewhere, std::string("/dev/other")}) {
    require(mknod(node.c_str(), S_IFCHR | 0600, device.st_rdev) == 0, "mknod");
    for (const char* command :
         {"arckfs fsck $0", "arckfs mkfs --force $0", "arckfs-verifier --hosted $0"}) {
      EXPECT_THAT(run({"sh", "-c", "! " + std::string(command) + " 2>&1", node}),
                  testing::Contains(testing::HasSubstr("second node")))
          << command << " on " << node;
    }
    unlink(node.c_str());
  }

  require(static_cast<bool>(std::ofstream(elsewhere)), "making a mount point");
  EXPECT_THAT(
      run({"unshare", "--mount", "sh", "-c",
           "mount --bind $0 $1 && arckfs run --pool $1 -- cat /arckfs/f", kDevice, elsewhere}),
      testing::ElementsAre("text"));
  EXPECT_EQ(holder.read("f"), "text");
}

TEST_F(Systemd, ASecondNodeIsRefusedAndABindMountIsNot) { expect_one_node_only(pool); }

TEST(SecondNode, IsRefusedOnAHostedPoolToo) {
  const Service service(kDevice, 0666, "Environment=OPTIONS=--hosted");
  service.start();
  expect_one_node_only(TempPool(Served{kDevice}));
}

}  // namespace
}  // namespace arckfs_test
