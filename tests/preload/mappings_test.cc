// Mappings of pool files, in a program that knows nothing of how they are made.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csetjmp>
#include <csignal>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr size_t kMappedPage = 4096;

char* map_shared(int file, size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  void* const start = mmap(nullptr, bytes, protection, MAP_SHARED, file, 0);
  require(start != MAP_FAILED, "mmap");
  return static_cast<char*>(start);
}

void grow_in_another_process(size_t page, const std::string& text) {
  output_of("printf " + text +
            " | dd of=f bs=4096 conv=notrunc status=none seek=" + std::to_string(page));
}

PRELOADED_TEST(Mappings, SeeAnotherProcessGrowTheFile) {
  char* const start = map_shared(create("f"), kGiB);
  grow_in_another_process(0, "first");
  EXPECT_STREQ(start, "first");

  // The kernel, the library and a thread that blocks every signal each touch a page first.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  grow_in_another_process(100, "piped");
  EXPECT_EQ(write(ends[1], start + 100 * kMappedPage, 5), 5);
  EXPECT_EQ(get(ends[0], 5), "piped");
  grow_in_another_process(200, "copied");
  const iovec part{start + 200 * kMappedPage, 6};
  EXPECT_EQ(writev(create("g"), &part, 1), 6);
  EXPECT_EQ(contents_of("g"), "copied");
  std::jthread([&] {
    grow_in_another_process(300, "blocked");
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    EXPECT_STREQ(start + 300 * kMappedPage, "blocked");
  }).join();
  EXPECT_ERRNO(write(ends[1], start + 301 * kMappedPage, 1), EFAULT);
}

PRELOADED_TEST(Mappings, FaultPastWhereTheirProcessHasTruncatedTheFile) {
  static sigjmp_buf escape;
  struct sigaction action {};
  action.sa_handler = [](int) { siglongjmp(escape, 1); };
  sigaction(SIGBUS, &action, nullptr);
  const int file = create("f", std::string(8 * kMappedPage, 'a'));
  volatile char* const start = map_shared(file, 8 * kMappedPage);
  const auto can_store = [&](size_t page) {
    if (sigsetjmp(escape, 1) != 0) return false;
    start[page * kMappedPage] = 'b';
    return true;
  };
  ASSERT_EQ(ftruncate(file, 4 * kMappedPage + 1), 0);
  EXPECT_TRUE(can_store(4));
  EXPECT_FALSE(can_store(5));
  ASSERT_EQ(truncate("f", 2 * kMappedPage), 0);
  EXPECT_TRUE(can_store(1));
  EXPECT_FALSE(can_store(2));
  ASSERT_GE(open("f", O_WRONLY | O_TRUNC), 0);
  EXPECT_FALSE(can_store(0));

  ASSERT_EQ(ftruncate(file, 7 * kMappedPage), 0);
  EXPECT_TRUE(can_store(6));
  EXPECT_FALSE(can_store(7));
  EXPECT_EQ(contents_of("f"),
            std::string(6 * kMappedPage, '\0') + 'b' + std::string(kMappedPage - 1, '\0'));
}

PRELOADED_TEST(Mappings, LeaveTheProgramItsOwnFaults) {
  static sigjmp_buf escape;
  static std::array<char, 16384> small_stack;
  const stack_t stack{small_stack.data(), 0, small_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int signal) { siglongjmp(escape, signal); };
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
  volatile char* const start = map_shared(create("f", "text"), kMiB, PROT_READ);
  struct sigaction before {};
  sigaction(SIGBUS, &action, &before);
  EXPECT_EQ(before.sa_handler, SIG_DFL);

  grow_in_another_process(1, "x");
  const auto signal_from = [](const std::function<void()>& touch) {
    const int raised = sigsetjmp(escape, 1);
    if (raised == 0) touch();
    return raised;
  };
  EXPECT_EQ(signal_from([&] { EXPECT_EQ(start[kMappedPage], 'x'); }), 0);
  EXPECT_EQ(signal_from([&] { start[0] = 'y'; }), SIGSEGV);
  EXPECT_EQ(signal_from([&] { static_cast<void>(start[2 * kMappedPage]); }), SIGBUS);

  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    _exit(start[0] == 't' ? start[2 * kMappedPage] : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS) << status;
}

PRELOADED_TEST(Mappings, OfASparseFileLargerThanThePoolTakePagesWhenTouched) {
  const int file = create("f");
  ASSERT_EQ(ftruncate(file, 20 * kGiB), 0);
  char* const start = map_shared(file, 20 * kGiB);
  for (int64_t at = 0; at < 20 * kGiB; at += kGiB) start[at + 1] = 'x';
  EXPECT_WORKS(msync(start, 20 * kGiB, MS_SYNC));
  lseek(file, 19 * kGiB, SEEK_SET);
  EXPECT_EQ(get(file, 2), std::string("\0x", 2));
}

PRELOADED_TEST(Mappings, AreReplacedMovedAndAdvised) {
  const std::string data = pattern(1, 4 * kMappedPage);
  const int file = create("f", data);
  char* start = map_shared(file, 2 * kMappedPage);
  start = static_cast<char*>(mremap(start, 2 * kMappedPage, data.size(), MREMAP_MAYMOVE));
  ASSERT_NE(start, MAP_FAILED);
  ASSERT_EQ(mmap(start + kMappedPage, kMappedPage, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            start + kMappedPage);
  start[kMappedPage] = '!';
  EXPECT_WORKS(madvise(start, data.size(), MADV_DONTNEED));
  EXPECT_EQ(start[kMappedPage], '\0');
  EXPECT_ERRNO(madvise(start, kMappedPage, MADV_REMOVE), EOPNOTSUPP);
  EXPECT_WORKS(madvise(start + 3 * kMappedPage, kMappedPage, MADV_DONTFORK));
  start[kMappedPage] = '?';

  const pid_t child = fork();
  if (child == 0) {
    start[2 * kMappedPage] = start[kMappedPage];
    // Something else may have been given the address.
    std::array<char, 64> there{};
    const iovec to{there.data(), there.size()};
    const iovec from{start + 3 * kMappedPage, there.size()};
    process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    _exit(data.compare(3 * kMappedPage, there.size(), there.data(), there.size()) != 0 ? 0 : 1);
  }
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_TRUE(contents_of("f") == std::string(data).replace(2 * kMappedPage, 1, "?"));
}

PRELOADED_TEST(Mappings, ALargePrivateOneForgetsItsStoresWhenAdvisedTo) {
  const int file = create("f", std::string(kMiB, 'a'));
  auto* const start =
      static_cast<char*>(mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0));
  ASSERT_NE(start, MAP_FAILED);
  start[0] = start[kMappedPage] = 'b';
  ASSERT_EQ(madvise(start, kMappedPage, MADV_DONTNEED), 0);
  EXPECT_EQ(start[0], 'a');
  EXPECT_EQ(start[kMappedPage], 'b');
  EXPECT_TRUE(contents_of("f") == std::string(kMiB, 'a'));
}

PRELOADED_TEST(Mappings, TakeTheResultsOfSystemCalls) {
  const int file = create("f");
  char* const start = map_shared(file, 2 * kMiB);
  ASSERT_EQ(ftruncate(file, 2 * kMiB), 0);
  auto* const info = reinterpret_cast<struct stat*>(start + kMiB);
  ASSERT_EQ(fstat(file, info), 0);
  EXPECT_EQ(info->st_size, 2 * kMiB);

  const pid_t child = fork();
  if (child == 0) _exit(getrusage(RUSAGE_SELF, reinterpret_cast<rusage*>(info)) == 0 ? 0 : 1);
  EXPECT_EQ(wait_for(child), 0);
}

PRELOADED_TEST(Mappings, AreShownToAHandlerThatRunsWithEverySignalBlocked) {
  static char* start = nullptr;
  const int file = create("f");
  start = map_shared(file, kMappedPage);
  ASSERT_EQ(write(file, "-", 1), 1);
  signal(SIGUSR1, [](int) { *start = '+'; });
  sigset_t mask;
  sigfillset(&mask);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  raise(SIGUSR1);
  sigdelset(&mask, SIGUSR1);
  sigsuspend(&mask);
  EXPECT_EQ(contents_of("f"), "+");
}

PRELOADED_TEST(Mappings, HoldAMutexForTwoProcesses) {
  constexpr int kRounds = 50;
  struct Counter {
    pthread_mutex_t mutex;
    int count;
  };
  const int file = create("f", std::string(sizeof(Counter), '\0'));
  auto& counter = *reinterpret_cast<Counter*>(map_shared(file, sizeof(Counter)));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&counter.mutex, &attributes);
  const pid_t child = fork();
  for (int i = 0; i < kRounds; ++i) {
    pthread_mutex_lock(&counter.mutex);
    const int before = counter.count;
    usleep(1000);
    counter.count = before + 1;
    pthread_mutex_unlock(&counter.mutex);
  }
  if (child == 0) _exit(0);
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_EQ(counter.count, 2 * kRounds);
}

// With no addresses to spare, the child cannot attach.
PRELOADED_TEST(Mappings, AChildThatHasLostThePoolKeepsItsCopyOfAPrivateOne) {
  const std::string data = pattern(1, kMiB);
  void* const start =
      mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE, create("f", data), 0);
  const bool is_copy = contents_of("/proc/self/maps").find("memfd:arckfs ") != std::string::npos;
  rlimit limit{0, RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
  const pid_t child = fork();
  limit.rlim_cur = RLIM_INFINITY;
  setrlimit(RLIMIT_AS, &limit);
  if (child == 0) {
    const bool is_safe = madvise(start, kMiB, MADV_DONTNEED) == 0 ? is_copy : errno == EIO;
    _exit(is_safe && std::string_view(static_cast<char*>(start), kMiB) == data ? 0 : 1);
  }
  EXPECT_EQ(wait_for(child), 0);
}

}  // namespace
}  // namespace arckfs_test
