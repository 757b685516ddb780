// Large private mappings, as a loader makes them: without a copy where the pool allows that, and
// never changing the file.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <arckfs/mman.hpp>

#include "tests/library/fixture.h"
#include "tests/support/faults.h"

namespace arckfs_test {
namespace {

constexpr size_t kOnePage = 4096;
constexpr size_t kBytes = 2 * kMiB;
constexpr std::string_view kReturn42("\xb8\x2a\0\0\0\xc3", 6);

int call(const char* code) { return reinterpret_cast<int (*)()>(const_cast<char*>(code))(); }

// With no addresses to spare, a parent cannot keep its files for a child, and a child cannot
// attach.
void without_addresses(bool applies, const std::function<void()>& step) {
  rlimit limit{0, RLIM_INFINITY};
  require(!applies || setrlimit(RLIMIT_AS, &limit) == 0, "setrlimit");
  step();
  limit.rlim_cur = RLIM_INFINITY;
  require(setrlimit(RLIMIT_AS, &limit) == 0, "setrlimit");
}

struct PrivateMappings : TwoClients {
  void SetUp() override { one.create("f", data); }

  arck::Mapping map(int protection = PROT_READ | PROT_EXEC) const {
    return arck::Mapping::map(one.open("f", O_RDONLY), 0, kBytes, protection, MAP_PRIVATE).value();
  }
  bool has_views() const {
    struct statvfs mount {};
    return !in_kernel() && statvfs(pool.path().c_str(), &mount) == 0 &&
           (mount.f_flag & ST_NOEXEC) == 0;
  }
  // Frees the file's pages, unless something keeps them, and puts other bytes in all that are free.
  void reuse_pages() const {
    ASSERT_OK(two.open("f").truncate(0));
    std::ignore = free_bytes(two);
    fill(two, "filler");
  }

  const std::string data = std::string(kReturn42) + pattern(1, kBytes - kReturn42.size());
};

TEST_F(PrivateMappings, ShowThePoolsPagesUntilTheyAreStoredTo) {
  if (!has_views()) GTEST_SKIP() << "under the module, or on a noexec mount, code is copied";
  const arck::Mapping code = map();
  const arck::Mapping variables = map(PROT_READ | PROT_WRITE);
  variables.data()[kOnePage] = '!';
  write_at(two.open("f"), kMiB, "seen");
  EXPECT_EQ(code.text().substr(kMiB, 4), "seen");
  EXPECT_EQ(variables.text().substr(kMiB, 4), "seen");
  EXPECT_EQ(code.data()[kOnePage], data[kOnePage]);
  EXPECT_EQ(read_at(two.open("f"), kOnePage, 1), data.substr(kOnePage, 1));
}

TEST_F(PrivateMappings, TakeABreakpointAndAPatchAndLeaveTheFileAlone) {
  const arck::Mapping code = map();
  EXPECT_EQ(call(code.data()), 42);
  const int memory = open("/proc/self/mem", O_RDWR);  // as a debugger does
  ASSERT_EQ(pwrite(memory, "\x2b", 1, reinterpret_cast<off_t>(code.data() + 1)), 1);
  close(memory);
  EXPECT_EQ(call(code.data()), 43);
  ASSERT_EQ(arckfs_mprotect(code.data(), kOnePage, PROT_READ | PROT_WRITE), 0);
  ++code.data()[1];
  ASSERT_EQ(arckfs_mprotect(code.data(), kOnePage, PROT_READ | PROT_EXEC), 0);
  EXPECT_EQ(call(code.data()), 44);
  in_child([&] { EXPECT_EQ(call(code.data()), 44); });
  EXPECT_TRUE(two.read("f") == data);
}

TEST_F(PrivateMappings, RunInAVforkChildAndAfterTheVerifierRestarts) {
  const arck::Mapping code = map();
  const pid_t child = vfork();               // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) _exit(call(code.data()));  // NOLINT(clang-analyzer-unix.Vfork)
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, W_EXITCODE(42, 0));
  if (in_kernel()) return;
  const uint64_t old = one.pool().status()->daemon_pid;
  ASSERT_EQ(kill(static_cast<pid_t>(old), SIGKILL), 0);
  wait_until([&] { return one.pool().status()->daemon_pid != old; });
  ASSERT_OK(two.root().unlink("f"));
  fill(two, "filler");
  EXPECT_TRUE(code.text() == data);
}

TEST_F(PrivateMappings, NeverShowAChildAnotherFileOnceItsParentHasUnmappedThem) {
  if (!has_views()) GTEST_SKIP() << "under the module, or on a noexec mount, code is copied";
  // A small one, and a fork, give the process an open file that keeps no pages.
  arck::Mapping small =
      arck::Mapping::map(one.open("f", O_RDONLY), 0, kOnePage, PROT_READ, MAP_PRIVATE).value();
  in_child([] {});
  arck::Mapping code = map();
  const Event reused;
  Child child([&] {
    reused.wait();
    EXPECT_EQ(code.text().find_first_not_of('\0'), std::string_view::npos);
  });
  code = {};
  small = {};
  reuse_pages();
  const int64_t before = free_bytes(two);
  reused.set();
  child.join();
  EXPECT_GE(free_bytes(two), before + kMiB);
}

TEST_F(PrivateMappings, AreCopiedForAChildThatLosesThePool) {
  const Client manual(pool, ARCKFS_MANUAL_FORK);
  arckfs* const fs = manual.pool().get();
  for (const bool in_parent : {true, false}) {
    two.create("f", data);
    arck::Mapping code = arck::Mapping::map(manual.open("f", O_RDONLY), 0, kBytes,
                                            PROT_READ | PROT_EXEC, MAP_PRIVATE)
                             .value();
    const Event started;
    const Event reused;
    without_addresses(in_parent, [&] { arckfs_fork_begin(fs); });
    Child child([&] {
      without_addresses(!in_parent, [&] { arckfs_fork_end(fs, 1); });
      started.set();
      reused.wait();
      EXPECT_TRUE(code.text() == data);
    });
    arckfs_fork_end(fs, 0);
    started.wait(child);
    code = {};
    reuse_pages();
    reused.set();
    child.join();
    ASSERT_OK(two.root().unlink("filler"));
  }
}

TEST_F(PrivateMappings, AreTakenFromSuchAChildIfTheyCannotBeCopied) {
  constexpr int kSetMdwe = 65;  // PR_SET_MDWE: no page may be both writable and executable
  constexpr int kGetMdwe = 66;
  if (!has_views()) GTEST_SKIP() << "under the module, or on a noexec mount, code is copied";
  if (prctl(kGetMdwe, 0, 0, 0, 0) != 0) GTEST_SKIP() << "PR_SET_MDWE needs Linux 6.3";
  in_child([&] {
    const Client manual(pool, ARCKFS_MANUAL_FORK);
    arckfs* const fs = manual.pool().get();
    const arck::File file = manual.open("f", O_RDONLY);
    const arck::Mapping code =
        arck::Mapping::map(file, 0, kBytes, PROT_READ | PROT_EXEC, MAP_PRIVATE).value();
    const arck::Mapping constants =
        arck::Mapping::map(file, 0, kBytes, PROT_READ, MAP_PRIVATE).value();
    ASSERT_EQ(prctl(kSetMdwe, 1, 0, 0, 0), 0);
    for (const bool in_parent : {true, false}) {
      without_addresses(in_parent, [&] { arckfs_fork_begin(fs); });
      Child child([&] {
        without_addresses(!in_parent, [&] { arckfs_fork_end(fs, 1); });
        EXPECT_NE(try_load(code.data()), 0);
        EXPECT_TRUE(constants.text() == data);
        without_addresses(true, [&] {
          void* moved = nullptr;
          EXPECT_EQ(
              arckfs_mremap(constants.data(), kBytes, 2 * kBytes, MREMAP_MAYMOVE, nullptr, &moved),
              -EIO);
        });
      });
      arckfs_fork_end(fs, 0);
      child.join();
      EXPECT_EQ(call(code.data()), 42);
    }
  });
}

TEST_F(PrivateMappings, KeepTheirStoresWhenTheyGrowAndMove) {
  const arck::File file = one.open("f", O_RDONLY);
  void* start = nullptr;
  ASSERT_EQ(arckfs_mmap(file.get(), nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE, 0, &start),
            0);
  std::string model = data;
  static_cast<char*>(start)[kOnePage] = model[kOnePage] = '!';
  void* const elsewhere = mmap(nullptr, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_EQ(
      arckfs_mremap(start, kMiB, 2 * kBytes, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere, &start), 0);
  static_cast<char*>(start)[kMiB] = model[kMiB] = '?';
  EXPECT_TRUE(std::string_view(static_cast<char*>(start), kBytes) == model);
  EXPECT_EQ(try_load(static_cast<char*>(start) + kBytes), SIGBUS);
  EXPECT_TRUE(two.read("f") == data);
}

TEST_F(PrivateMappings, MappedOverThemselvesStartAfresh) {
  const arck::File file = one.open("f", O_RDONLY);
  for (const size_t bytes : {4 * kOnePage, kBytes}) {
    char* const whole = static_cast<char*>(
        arck::Mapping::map(file, 0, bytes, PROT_READ, MAP_PRIVATE | MAP_DENYWRITE)->release());
    const auto load = [&](size_t at, size_t offset, int protection) {
      void* start = nullptr;
      EXPECT_EQ(arckfs_mmap(file.get(), whole + at, kOnePage, protection,
                            MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, offset, &start),
                0);
      EXPECT_TRUE(std::string_view(whole + at, kOnePage) == data.substr(offset, kOnePage));
    };
    load(0, 0, PROT_READ | PROT_EXEC);
    EXPECT_EQ(call(whole), 42);
    EXPECT_EQ(try_store(whole), SIGSEGV);
    load(2 * kOnePage, kOnePage, PROT_READ);
    load(kOnePage, kOnePage, PROT_READ | PROT_WRITE);
    whole[kOnePage] = '\0';
    load(kOnePage, kOnePage, PROT_READ);
  }
}

}  // namespace
}  // namespace arckfs_test
