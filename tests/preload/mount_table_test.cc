// The pool shows as a file system of its own, though nothing is mounted.
#include <mntent.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <sstream>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

PRELOADED_TEST(MountTable, ListsThePoolAfterTheKernelsMounts) {
  for (const char* path : {"/proc/mounts", "/proc/self/mounts", "/etc/mtab"}) {
    if (access(path, F_OK) != 0) continue;
    FILE* const table = setmntent(path, "r");
    ASSERT_NE(table, nullptr);
    int count = 0;
    std::string last;
    for (const mntent* entry = nullptr; (entry = getmntent(table)) != nullptr; ++count) {
      last = std::string(entry->mnt_fsname) + ' ' + entry->mnt_dir + ' ' + entry->mnt_type;
    }
    EXPECT_GT(count, 1) << path;
    EXPECT_EQ(last, std::string(getenv("ARCKFS_POOL")) + ' ' + in_pool() + " arckfs") << path;
    EXPECT_EQ(write(fileno(table), "x", 1), -1);
    endmntent(table);
  }
}

PRELOADED_TEST(MountTable, AgreesWithStatx) {
  const std::string table = contents_of("/proc/self/mountinfo");
  std::istringstream line(table.substr(table.rfind('\n', table.size() - 2)));
  uint64_t id = 0;
  uint64_t parent_id = 0;
  std::string device;
  line >> id >> parent_id >> device;

  close(create("f"));
  for (const std::string name : {".", "f"}) {
    struct statx status {};
    EXPECT_WORKS(statx(AT_FDCWD, name.c_str(), 0, STATX_MNT_ID, &status));
    EXPECT_NE(status.stx_mask & STATX_MNT_ID, 0);
    EXPECT_EQ(status.stx_mnt_id, id);
    EXPECT_EQ(std::to_string(status.stx_dev_major) + ':' + std::to_string(status.stx_dev_minor),
              device);
    EXPECT_EQ(status.stx_attributes & status.stx_attributes_mask,
              name == "." ? STATX_ATTR_MOUNT_ROOT : 0);
  }
  struct statx parent {};
  EXPECT_WORKS(statx(AT_FDCWD, "..", 0, STATX_MNT_ID, &parent));
  EXPECT_EQ(parent.stx_mnt_id, parent_id);
}

PRELOADED_TEST(MountTable, StockProgramsFindThePool) {
  EXPECT_WORKS(mkdir("d", 0700));
  const std::string line = "arckfs " + in_pool() + "\n";
  EXPECT_EQ(output_of("df --output=fstype,target d | tail -n 1 | tr -s ' '"), line);
  EXPECT_EQ(output_of("df -t arckfs --output=fstype,target | tail -n 1 | tr -s ' '"), line);
  if (output_of("command -v findmnt").empty()) GTEST_SKIP() << "util-linux is not installed";
  EXPECT_EQ(output_of("findmnt -rn -o FSTYPE,TARGET -T d"), line);
  EXPECT_EQ(output_of("mountpoint -q . && ! mountpoint -q d && echo right"), "right\n");
}

}  // namespace
}  // namespace arckfs_test
