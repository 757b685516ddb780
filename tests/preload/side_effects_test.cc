// What calls do besides returning, where that takes more than one call or process to see.
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/xattr.h>

#include <array>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

struct stat status_of(const char* path) {
  struct stat status {};
  require(stat(path, &status) == 0, "stat");
  return status;
}

// A fork has the verifier adopt every new file that is open.
void hand_off() {
  in_child([] {});
}

PRELOADED_TEST(SideEffects, AFileWithNoEventsDoesNotEndAWait) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const itimerspec soon{{}, {0, 20'000'000}};
  std::array<pollfd, 2> entries{{{create("f"), 0, 0}, {timer, POLLIN, 0}}};
  EXPECT_WORKS(timerfd_settime(timer, 0, &soon, nullptr));
  EXPECT_EQ(poll(entries.data(), entries.size(), -1), 1);
  EXPECT_EQ(entries[1].revents, POLLIN);
  entries[0].events = POLLPRI;
  EXPECT_WORKS(timerfd_settime(timer, 0, &soon, nullptr));
  EXPECT_EQ(ppoll(entries.data(), entries.size(), nullptr, nullptr), 1);
  EXPECT_EQ(entries[0].revents, 0);
}

PRELOADED_TEST(SideEffects, AChmodOrChownThatChangesNothingMovesTheChangeTime) {
  const int file = create("f");
  hand_off();
  const auto changed = [] {
    const timespec time = status_of("f").st_ctim;
    return std::pair(time.tv_sec, time.tv_nsec);
  };
  for (const bool owner : {false, true}) {
    const auto before = changed();
    wait_until([&] {
      timespec now{};
      clock_gettime(CLOCK_REALTIME_COARSE, &now);
      return std::pair(now.tv_sec, now.tv_nsec) > before;
    });
    EXPECT_WORKS(owner ? fchown(file, -1, -1) : fchmod(file, 0644));
    EXPECT_GT(changed(), before);
  }
}

PRELOADED_TEST(SideEffects, SyncAndSyncfsReachStoresThroughAMapping) {
  const int file = create("f", "text");
  const int directory = open(".", O_RDONLY);
  void* const start = mmap(nullptr, 4, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ASSERT_NE(start, MAP_FAILED);
  const std::array<timespec, 2> long_ago{{{1000, 0}, {1000, 0}}};
  for (const bool everything : {false, true}) {
    EXPECT_WORKS(futimens(file, long_ago.data()));
    ++*static_cast<char*>(start);
    EXPECT_WORKS(everything ? syscall(SYS_sync) : syncfs(directory));
    EXPECT_GT(status_of("f").st_mtime, 1000);
  }
}

PRELOADED_TEST(SideEffects, AVforkChildHasOnlyItsOwnUmask) {
  umask(077);
  close(create("before"));
  const pid_t child = vfork();  // NOLINT(*-vfork)
  if (child == 0) {
    umask(002);
    _exit(creat("file", 0666) < 0 || mkdir("directory", 0777) < 0 ? 1 : 0);
  }
  ASSERT_EQ(wait_for(child), 0);
  close(create("after"));
  EXPECT_EQ(status_of("file").st_mode & ALLPERMS, 0664U);
  EXPECT_EQ(status_of("directory").st_mode & ALLPERMS, 0775U);
  EXPECT_EQ(status_of("after").st_mode & ALLPERMS, 0600U);
}

PRELOADED_TEST(SideEffects, AnAttributeNeverCostsAFileItsSetIdBits) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to become another user";
  EXPECT_WORKS(chmod(".", 0777));
  become({4321, 4321, {}});
  const int file = create("tool");
  EXPECT_WORKS(fchmod(file, 04755));
  EXPECT_WORKS(fsetxattr(file, "user.a", "1", 1, 0));
  // The verifier moves a directory, and adopts the new files first.
  ASSERT_TRUE(mkdir("a", 0777) == 0 && mkdir("b", 0777) == 0 && rename("a", "b/a") == 0);
  EXPECT_ERRNO(fsetxattr(file, "user.b", "2", 1, 0), EPERM);
  EXPECT_EQ(status_of("tool").st_mode & ALLPERMS, 04755U);
}

PRELOADED_TEST(SideEffects, LinkingAnUnnamedFileNeverChangesItsGroup) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to become another user";
  ASSERT_TRUE(chmod(".", 0777) == 0 && mkdir("team", 0) == 0 && chown("team", 0, 77) == 0 &&
              chmod("team", 02777) == 0);
  become({4321, 4321, {}});
  const int file = open("team", O_TMPFILE | O_WRONLY, 0640);
  EXPECT_ERRNO(linkat(file, "", AT_FDCWD, "outside", AT_EMPTY_PATH), EXDEV);
  EXPECT_WORKS(linkat(file, "", AT_FDCWD, "team/inside", AT_EMPTY_PATH));
  EXPECT_EQ(status_of("team/inside").st_gid, 77U);
}

}  // namespace
}  // namespace arckfs_test
