// Protection and delegation, for a program that knows of neither.
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <thread>

#include "tests/preload/harness.h"
#include "tests/support/faults.h"
#include "tests/support/inside.h"

#define DELEGATING_TEST(name)              \
  void name##Body();                       \
  TEST(Delegating, name) {                 \
    NEEDS_TWO_PROCESSORS();                \
    preloaded(name##Body, {"--delegate"}); \
  }                                        \
  void name##Body()

namespace arckfs_test {
namespace {

// Returns the signal, having checked that the file changed only if there was none.
int stray_into_a_file() {
  const std::string text = pattern(1, 100);
  create("f", text);
  const int raised = try_store(pages_with(getenv("ARCKFS_POOL"), text).at(0));
  EXPECT_EQ(contents_of("f") == text, raised != 0);
  return raised;
}

PRELOADED_TEST(Protecting, AWildStoreFaults) {
  NEEDS_PROTECTION_KEYS();
  EXPECT_EQ(stray_into_a_file(), SIGSEGV);
}

TEST(Protecting, CanBeTurnedOff) {
  preloaded([] { EXPECT_EQ(stray_into_a_file(), 0); }, {"--no-protect"});
}

TEST(Protecting, IsInsistedOnByTheFlagAlone) {
  const TempPool pool({.bytes = 16 * kMiB});
  in_child([&] {
    answer_call(SYS_pkey_alloc, SECCOMP_RET_ERRNO | ENOSYS);
    const auto run = [&](const char* option) {
      return output_of(ARCKFS_COMMAND " run --pool " + pool.path() + option +
                       " -- ls -d /arckfs/. 2>&1; echo $?");
    };
    EXPECT_EQ(run(""), "/arckfs/.\n0\n");
    EXPECT_EQ(run(" --protect"), "arckfs: " + pool.path() +
                                     ": cannot protect the pool: protection keys are not "
                                     "available on this machine\n125\n");
  });
}

// Returns the threads that there are just afterwards.
std::vector<pid_t> copy_a_large_file() {
  const std::string text = pattern(gettid(), kMiB);
  const std::string name = std::to_string(gettid());
  const int file = create(name, text);
  lseek(file, 0, SEEK_SET);
  EXPECT_TRUE(get(file, kMiB) == text);
  close(file);
  unlink(name.c_str());
  return other_threads();
}

PRELOADED_TEST(Delegating, IsOffByDefault) { EXPECT_TRUE(copy_a_large_file().empty()); }

DELEGATING_TEST(LibcStillSeesOneThread) {
  EXPECT_TRUE(other_threads().empty());
  const pid_t thread = copy_a_large_file().at(0);
  EXPECT_TRUE(__libc_single_threaded);
  wait_until([&] { return rests(thread); });
  EXPECT_EQ(status_of(thread, "SigBlk"), "fffffffffffbfeff");
}

DELEGATING_TEST(AThreadOutlivesTheOneThatStartedIt) {
  std::thread(copy_a_large_file).join();
  std::jthread first(copy_a_large_file);
  copy_a_large_file();
}

DELEGATING_TEST(ChildrenWorkAndSoDoesTheParent) {
  copy_a_large_file();
  in_child([] { EXPECT_FALSE(copy_a_large_file().empty()); });
  EXPECT_EQ(output_of("env -i sh -c 'dd if=/dev/zero of=zeros bs=1M count=2 status=none; "
                      "printenv ARCKFS_DELEGATE'"),
            "1\n");
  EXPECT_TRUE(contents_of("zeros") == std::string(2 * kMiB, '\0'));
  EXPECT_FALSE(copy_a_large_file().empty());
}

DELEGATING_TEST(AVforkChildStartsNoThread) {
  const std::string text = pattern(1, kMiB);
  const int file = create("f");
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  // NOLINTNEXTLINE(clang-analyzer-unix.Vfork)
  if (child == 0) _exit(write(file, text.data(), kMiB) == kMiB ? 0 : 1);
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_TRUE(contents_of("f") == text);
  EXPECT_FALSE(copy_a_large_file().empty());
}

DELEGATING_TEST(HandlersMayMakeLargeCallsToo) {
  static const std::string text = pattern(1, 256 * kKiB);
  static const int file = create("handlers");
  static volatile sig_atomic_t written = 0;
  signal(SIGALRM, [](int) {
    if (pwrite(file, text.data(), text.size(), 0) == std::ssize(text)) written = written + 1;
  });
  while (written < 5) {
    const itimerval soon{{}, {0, 300}};
    setitimer(ITIMER_REAL, &soon, nullptr);
    copy_a_large_file();
  }
  EXPECT_TRUE(contents_of("handlers") == text);
}

DELEGATING_TEST(ACallThatNeedsOneThreadGetsIt) {
  for (int round = 0; round < (on_device() ? 2 : 30); ++round) {
    ASSERT_FALSE(copy_a_large_file().empty());
    EXPECT_WORKS(unshare(CLONE_THREAD));
  }
}

DELEGATING_TEST(NoThreadKeepsWhatTheProgramGaveUp) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  ASSERT_EQ(chmod(".", 0777), 0);
  ASSERT_FALSE(copy_a_large_file().empty());
  in_child([] {
    answer_call(SYS_clone, SECCOMP_RET_KILL_PROCESS);
    EXPECT_TRUE(copy_a_large_file().empty());
    if (testing::Test::HasFailure()) return;
    execlp("dd", "dd", "if=/dev/zero", "of=zeros", "bs=2M", "count=2", "status=none", nullptr);
  });
  EXPECT_EQ(contents_of("zeros").size(), 4 * kMiB);
  become({61001, 61001, {}});
  EXPECT_TRUE(other_threads().empty());
  EXPECT_EQ(status_of(copy_a_large_file().at(0), "Uid"), status_of(gettid(), "Uid"));
}

}  // namespace
}  // namespace arckfs_test
