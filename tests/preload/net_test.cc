// System calls that libc does not make reach the pool too, and are otherwise as they were.
#include <asm/prctl.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <thread>

#include "tests/preload/bare_calls.h"
#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

void append_inline(const char* text) {
  const long file = inline_call(SYS_open, "log", O_WRONLY | O_CREAT | O_APPEND, 0644);
  EXPECT_EQ(inline_call(SYS_write, file, text, strlen(text)), strlen(text));
  EXPECT_EQ(inline_call(SYS_close, file), 0);
}

LOADER_TEST(Net, InlineCallsShareFilesWithLibc) {
  const int file = create("draft", "one ");
  EXPECT_EQ(inline_call(SYS_pwrite64, file, "two", 3, 4), 3);
  EXPECT_EQ(inline_call(SYS_renameat, AT_FDCWD, "draft", AT_FDCWD, "final"), 0);
  EXPECT_EQ(contents_of("final"), "one two");
  EXPECT_EQ(inline_call(SYS_unlink, "draft"), -ENOENT);

  EXPECT_EQ(inline_call(SYS_flock, file, LOCK_EX), 0);
  const int other = open("final", O_RDONLY);
  EXPECT_EQ(inline_call(SYS_flock, other, LOCK_EX | LOCK_NB), -EWOULDBLOCK);
  EXPECT_EQ(inline_call(SYS_close, file), 0);
  EXPECT_WORKS(flock(other, LOCK_EX | LOCK_NB));
  EXPECT_ERRNO(fsync(file), EBADF);

  EXPECT_EQ(inline_call(SYS_write, create(on_host("h")), "host", 4), 4);
  EXPECT_EQ(contents_of(on_host("h")), "host");
}

LOADER_TEST(Net, EveryThreadAndChildHasIt) {
  std::thread([] {
    append_inline("a");
    std::thread(append_inline, "b").join();
  }).join();
  const auto in_child = [](long child, const char* text) {
    if (child == 0) {
      append_inline(text);
      _exit(0);
    }
    EXPECT_EQ(wait_for(static_cast<pid_t>(child)), 0);
  };
  in_child(fork(), "c");
  in_child(inline_call(SYS_fork), "d");
  in_child(inline_call(SYS_clone, SIGCHLD, 0), "e");
  EXPECT_EQ(output_of("true"), "");
  append_inline("f");
  EXPECT_EQ(contents_of("log"), "abcdef");
}

LOADER_TEST(Net, NoMaskOrDispositionKeepsItOut) {
  sigset_t all;
  sigfillset(&all);
  const uint64_t every_bit = ~uint64_t{0};
  sigprocmask(SIG_SETMASK, &all, nullptr);
  append_inline("a");
  EXPECT_EQ(inline_call(SYS_rt_sigprocmask, SIG_SETMASK, &every_bit, nullptr, 8), 0);
  append_inline("b");
  signal(SIGSYS, SIG_IGN);
  append_inline("c");
  const std::array<long, 4> by_default{};  // with no code to return from a handler
  EXPECT_EQ(inline_call(SYS_rt_sigaction, SIGSYS, &by_default, nullptr, 8), 0);
  append_inline("d");

  struct sigaction action {};
  action.sa_handler = [](int) { append_inline("e"); };
  action.sa_mask = all;
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
  sigdelset(&all, SIGUSR1);
  EXPECT_ERRNO(sigsuspend(&all), EINTR);
  EXPECT_EQ(contents_of("log"), "abcde");
}

LOADER_TEST(Net, AnInlineCallChangesTheThreadsOwnMask) {
  const uint64_t one = uint64_t{1} << (SIGUSR2 - 1);
  EXPECT_EQ(inline_call(SYS_rt_sigprocmask, SIG_BLOCK, &one, nullptr, 8), 0);
  sigset_t now;
  sigprocmask(SIG_BLOCK, nullptr, &now);
  EXPECT_EQ(sigismember(&now, SIGUSR2), 1);
}

LOADER_TEST(Net, AHandlerMayReturnByTheProgramsOwnCode) {
  void (*restorer)() = nullptr;
  asm("lea 1f(%%rip), %0; jmp 2f; 1: mov $15, %%eax; syscall; 2:" : "=r"(restorer));
  constexpr long kHasRestorer = 0x04000000;
  const Words action = words_of(
      +[](int) { append_inline("a"); }, kHasRestorer, restorer, 0);
  for (const int signal : {SIGUSR1, SIGSYS}) {
    ASSERT_EQ(inline_call(SYS_rt_sigaction, signal, &action, nullptr, 8), 0);
    raise(signal);
    append_inline("b");
  }
  EXPECT_EQ(contents_of("log"), "abab");
}

LOADER_TEST(Net, AChildThatHasLostItsHandlersIsNotKilled) {
  clone_args arguments{};
  arguments.flags = CLONE_CLEAR_SIGHAND;
  arguments.exit_signal = SIGCHLD;
  const long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (child < 0) GTEST_SKIP() << "clone3: " << error_name(errno);
  if (child == 0) _exit(inline_call(SYS_getpid) > 0 ? 0 : 1);
  EXPECT_EQ(wait_for(static_cast<pid_t>(child)), 0);
}

LOADER_TEST(Net, TheProgramKeepsItsOwnSigsys) {
  struct sigaction action {};
  sigaction(SIGSYS, nullptr, &action);
  EXPECT_EQ(action.sa_handler, SIG_DFL);
  EXPECT_EQ(action.sa_flags, 0);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    _exit(raise(SIGSYS));
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WTERMSIG(status), SIGSYS);

  action.sa_handler = [](int) { append_inline("a"); };
  sigaction(SIGSYS, &action, nullptr);
  raise(SIGSYS);
  append_inline("b");
  EXPECT_EQ(contents_of("log"), "ab");
}

LOADER_TEST(Net, ASeccompFilterWorksAndIsNotProvoked) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RAX] = 77;
  };
  sigaction(SIGSYS, &action, nullptr);
  std::array<sock_filter, 6> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{rules.size(), rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
  EXPECT_EQ(inline_call(SYS_getpriority, 0, 0), 77);
  std::thread([] { EXPECT_EQ(inline_call(SYS_getpriority, 0, 0), 77); }).join();
  const pid_t child = fork();
  if (child == 0) _exit(3);
  EXPECT_EQ(wait_for(child), 3);
  EXPECT_EQ(output_of("env -i /bin/echo started"), "started\n");
}

LOADER_TEST(Net, ItOutlastsQuestionsAndFiltersThatAllowIt) {
  stack_t stack{};
  long base = 0;
  EXPECT_EQ(inline_call(SYS_sigaltstack, nullptr, &stack), 0);
  EXPECT_EQ(inline_call(SYS_arch_prctl, ARCH_GET_FS, &base), 0);
  EXPECT_ERRNO(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr), EFAULT);
  std::array<sock_filter, 4> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  const sock_fprog unfinished{2, rules.data()};
  EXPECT_ERRNO(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &unfinished), EINVAL);
  append_inline("a");
  const sock_fprog filter{rules.size(), rules.data()};
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
  EXPECT_EQ(inline_call(SYS_getpriority, 0, 0), -EDOM);
  std::thread(append_inline, "b").join();
  EXPECT_EQ(output_of("ln -s \"$PWD/log\" ../link; cd /; " HELPERS "/loaded-static append " +
                      on_host("link")),
            "");
  EXPECT_EQ(contents_of("log"), "abx");
}

// Whether it is served or passed on, a call keeps the flags, the vectors and the red zone.
LOADER_TEST(Net, RegistersAreAsAfterASyscall) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  const std::string data = pattern(1, 8 * kKiB);
  for (const int file : {create("f"), create(on_host("h"))}) {
    const std::array<uint64_t, 4> before{1, 2, 3, 4};
    std::array<uint64_t, 4> after{};
    long result = SYS_write;
    uint64_t flags = 0;
    uint64_t below = 0;
    asm volatile(
        "vmovdqu (%[before]), %%ymm0; sub $128, %%rsp; movq $42, -128(%%rsp); std; stc;"
        "syscall;"
        "mov -128(%%rsp), %[below]; pushf; pop %[flags]; cld; add $128, %%rsp;"
        "vmovdqu %%ymm0, (%[after]); vzeroupper"
        : "+a"(result), [flags] "=&r"(flags), [below] "=&r"(below)
        : "D"(file), "S"(data.data()), "d"(data.size()), [before] "r"(&before), [after] "r"(&after)
        : "rcx", "r11", "xmm0", "memory", "cc");
    constexpr uint64_t kCarryAndDirection = 0x401;
    EXPECT_EQ(result, std::ssize(data));
    EXPECT_EQ(flags & kCarryAndDirection, kCarryAndDirection);
    EXPECT_EQ(below, 42U);
    EXPECT_EQ(after, before);
  }
  EXPECT_TRUE(contents_of("f") == data);
}

// A stat of a host path takes the short way, which one that finds nothing leaves again.
LOADER_TEST(Net, AStatKeepsTheVectors) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  using Vectors = std::array<uint64_t, 16>;
  Vectors before{};
  std::iota(before.begin(), before.end(), 1);
  for (const std::string& path : {on_host(""), on_host("missing"), in_pool()}) {
    for (int round = 0; round < 2; ++round) {
      Vectors after{};
      struct stat status {};
      long result = SYS_newfstatat;
      asm volatile(
          ".irp n, 0, 1, 2, 3; vmovdqu 32 * \\n(%[before]), %%ymm\\n; .endr;"
          "xor %%r10d, %%r10d; syscall;"
          ".irp n, 0, 1, 2, 3; vmovdqu %%ymm\\n, 32 * \\n(%[after]); .endr; vzeroupper"
          : "+a"(result)
          : "D"(long{AT_FDCWD}), "S"(path.c_str()),
            "d"(&status), [before] "r"(&before), [after] "r"(&after)
          : "rcx", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "memory", "cc");
      EXPECT_EQ(result, path.ends_with("missing") ? -ENOENT : 0) << path;
      EXPECT_EQ(after, before) << path;
    }
  }
}

LOADER_TEST(Net, AThreadThatWaitsInlineCanBeCancelled) {
  static std::atomic<pid_t> waiter = 0;
  const auto wait = [](void*) -> void* {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);  // NOLINT(bugprone-*,cert-*)
    waiter = gettid();
    for (;;) inline_call(SYS_pause);
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, wait, nullptr), 0);
  wait_until([] {
    return waiter != 0 &&
           contents_of("/proc/self/task/" + std::to_string(waiter) + "/stat").find(") S ") !=
               std::string::npos;
  });
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
}

// As a goroutine's: a signal's frame would overflow it.
LOADER_TEST(Net, ARuntimesOwnSmallStackIsLeftAlone) {
  std::thread([] {
    const stack_t none{nullptr, SS_DISABLE, 0};
    testing::internal::CaptureStderr();
    ASSERT_EQ(inline_call(SYS_sigaltstack, &none, nullptr), 0);
    const bool warned = testing::internal::GetCapturedStderr().find("=loader") != std::string::npos;
    EXPECT_NE(warned, inline_call(SYS_access, in_pool().c_str(), F_OK) == 0);
    std::vector<char> stack(64 * kKiB, 'x');
    long result = SYS_getpid;
    asm volatile("xchg %%rsp, %%rbx; syscall; xchg %%rsp, %%rbx"
                 : "+a"(result)
                 : "b"(stack.data() + stack.size())
                 : "rcx", "r11", "memory");
    EXPECT_EQ(result, getpid());
    EXPECT_EQ(std::ranges::count(stack, 'x'), std::ssize(stack));
  }).join();
  append_inline("other threads keep the net");
}

LOADER_TEST(Net, ALibraryInThePoolLoadsWithThoseThatItNeeds) {
  std::filesystem::create_directory("lib");
  for (const std::string name : {"libneeded.so", "libneeding.so"}) {
    close(create("lib/" + name, contents_of(HELPERS "/" + name)));
  }
  void* const library = dlopen(in_pool("lib/libneeding.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto count = reinterpret_cast<int (*)()>(dlsym(library, "count_twice"));
  EXPECT_EQ(count(), 2);
  Dl_info needed{};
  dladdr(dlsym(library, "count_once"), &needed);
  EXPECT_EQ(needed.dli_fname, in_pool("lib/libneeded.so"));

  std::filesystem::remove_all("lib");
  const pid_t child = fork();
  if (child == 0) _exit(count());
  EXPECT_EQ(wait_for(child), 4);
  EXPECT_EQ(count(), 4);
  EXPECT_EQ(dlclose(library), 0);
}

}  // namespace
}  // namespace arckfs_test
