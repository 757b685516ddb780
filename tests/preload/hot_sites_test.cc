// A site that the net catches often is rewritten, and works as before: for threads that are in it
// meanwhile, and for signals that come at any instruction.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/preload/harness.h"

// Each is pread(), with the fourth argument in place. The first jumps over its syscall if the
// descriptor is negative.
extern "C" long site_with_comparison(int file, void* to, size_t bytes, long offset);
extern "C" long site_without_one(int file, void* to, size_t bytes, long offset);
extern "C" long site_across_lines(int file, void* to, size_t bytes, long offset);
extern "C" const unsigned char kSyscallWithComparison[], kSyscallWithoutOne[], kLeadIn[];
asm(R"(
  .pushsection .text
  .balign 64
site_with_comparison:
  mov %rcx, %r10
  movslq %edi, %rax
  test %edi, %edi
  js 1f
  mov $17, %eax
kSyscallWithComparison:
  syscall
1:cmp $-4096, %rax
  jbe 2f
  mov $-1, %rax
2:ret
  .balign 64
site_without_one:
  mov %rcx, %r10
  mov $17, %eax
kSyscallWithoutOne:
  syscall
  test %rax, %rax
  ret
  .balign 64
  .skip 55, 0x90
site_across_lines:
  mov %rcx, %r10
kLeadIn:
  mov $17, %eax
  syscall
  ret
  .popsection)");

namespace arckfs_test {
namespace {

constexpr unsigned char kFirstByteOfSyscall = 0x0f;

// Returns how many results were wrong.
int read_through_each_site(int file, int times) {
  int wrong = 0;
  for (int round = 0; round < times; ++round) {
    for (const auto site : {site_with_comparison, site_without_one, site_across_lines}) {
      char byte = 0;
      wrong += site(file, &byte, 1, round % 10) != 1 || byte != '0' + round % 10 ? 1 : 0;
    }
    wrong += site_with_comparison(-5, nullptr, 0, 0) != -1 ? 1 : 0;
    wrong += site_with_comparison(-5000, nullptr, 0, 0) != -5000 ? 1 : 0;
  }
  return wrong;
}

LOADER_TEST(HotSites, AreRewrittenWhileThreadsUseThem) {
  const std::array files{create("f", "0123456789"), create(on_host("h"), "0123456789")};
  EXPECT_EQ(read_through_each_site(files[0], 2), 0);
  EXPECT_EQ(kSyscallWithComparison[0], kFirstByteOfSyscall);
  std::vector<std::jthread> threads(4);
  for (size_t index = 0; index < threads.size(); ++index) {
    const int file = files[index % 2];
    threads[index] = std::jthread([file] { EXPECT_EQ(read_through_each_site(file, 2000), 0); });
  }
  threads.clear();
  EXPECT_NE(kSyscallWithComparison[0], kFirstByteOfSyscall);
  EXPECT_NE(kSyscallWithoutOne[0], kFirstByteOfSyscall);
  EXPECT_EQ(kLeadIn[0], 0xe9);
}

// Appends are not idempotent, so one that was made twice, or not at all, would show.
LOADER_TEST(HotSites, NoSignalIsLostAndNoCallRepeated) {
  static std::atomic<int> handled = 0;
  static std::atomic<int> outside_any_file = 0;  // from where no stack can be unwound
  static const int read_by_handler = create("digits", "0123456789");
  struct sigaction action {};
  action.sa_sigaction = [](int, siginfo_t*, void* state) {
    dl_find_object code{};
    const greg_t next = static_cast<ucontext_t*>(state)->uc_mcontext.gregs[REG_RIP];
    if (_dl_find_object(reinterpret_cast<void*>(next), &code) != 0) ++outside_any_file;
    handled += 1 - 1'000'000 * read_through_each_site(read_by_handler, 1);
  };
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 60}, {0, 60}};
  setitimer(ITIMER_REAL, &often, nullptr);

  const std::array files{create("f"), create(on_host("h"))};
  size_t written = 0;
  for (; handled >= 0 && handled < 3000; ++written) {
    for (const int file : files) put(file, "x");
    ASSERT_EQ(read_through_each_site(read_by_handler, 3), 0);
    ASSERT_EQ(syscall(SYS_getppid), getppid());
  }
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  EXPECT_GT(handled, 0);
  EXPECT_EQ(outside_any_file, 0);
  EXPECT_EQ(contents_of("f").size(), written);
  EXPECT_EQ(contents_of(on_host("h")).size(), written);
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_EQ(sigismember(&blocked, SIGALRM), 0);
}

}  // namespace
}  // namespace arckfs_test
