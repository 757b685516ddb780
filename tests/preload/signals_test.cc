// Signal handlers and cancellation wait for the end of an operation, and are otherwise unchanged.
#include <pthread.h>
#include <sys/time.h>

#include <csetjmp>
#include <csignal>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

std::atomic<int> handled = 0;
int log_file = -1;

void handle(int signal, void (*handler)(int, siginfo_t*, void*), int flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  require(sigaction(signal, &action, nullptr) == 0, "sigaction");
}

void alarm_every(long microseconds) {
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

// Spends nearly all its time inside an operation.
void write_busily(int file) {
  static const std::string block = pattern(1, 64 * kKiB);
  EXPECT_EQ(pwrite(file, block.data(), block.size(), 0), std::ssize(block));
}

PRELOADED_TEST(Signals, AHandlerMayWriteTheFileThatIsBeingWritten) {
  log_file = create("log", "", O_APPEND);
  handle(SIGALRM, [](int, siginfo_t*, void*) { handled += write(log_file, "h", 1) == 1 ? 1 : 0; });
  alarm_every(200);
  int written = 0;
  for (; handled < 500; ++written) put(log_file, "m");
  alarm_every(0);
  const std::string log = contents_of("log");
  EXPECT_EQ(std::ranges::count(log, 'h'), handled);
  EXPECT_EQ(std::ranges::count(log, 'm'), written);
}

PRELOADED_TEST(Signals, AHandlerMayJumpAway) {
  static sigjmp_buf top;
  log_file = create("f");
  write_busily(log_file);
  handle(SIGALRM, [](int, siginfo_t*, void*) { siglongjmp(top, 1); });
  if (sigsetjmp(top, 1) == 0) alarm_every(500);
  if (++handled < 200) {
    const char byte = 0;
    while (pwrite(log_file, &byte, 1, 0) == 1) continue;
    ADD_FAILURE() << "a write failed";
  }
  signal(SIGALRM, SIG_IGN);
  write_busily(log_file);
}

PRELOADED_TEST(Signals, ADeferredOneKeepsItsValueAndItsOneShot) {
  const int file = create("f");
  std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) write_busily(file);
  });
  for (int value = 1; value <= 200; ++value) {
    handle(
        SIGUSR1, [](int, siginfo_t* info, void*) { handled = info->si_value.sival_int; },
        static_cast<int>(SA_RESETHAND | SA_NODEFER));
    pthread_sigqueue(writer.native_handle(), SIGUSR1, {value});
    wait_until([&] { return handled == value; });
    EXPECT_EQ(signal(SIGUSR1, SIG_DFL), SIG_DFL);
  }
}

PRELOADED_TEST(Signals, TheProgramSeesItsOwnAction) {
  const sighandler_t handler = [](int /*signal*/) { ++handled; };
  signal(SIGUSR1, handler);
  EXPECT_EQ(output_of("echo spawned"), "spawned\n");
  struct sigaction seen {};
  sigaction(SIGUSR1, nullptr, &seen);
  EXPECT_EQ(seen.sa_handler, handler);
  EXPECT_EQ(seen.sa_flags & SA_SIGINFO, 0);
  raise(SIGUSR1);
  EXPECT_EQ(handled, 1);
  EXPECT_ERRNO(sigaction(SIGKILL, &seen, nullptr), EINVAL);
}

// Cancels a thread that repeats `step`, and checks that its stack was unwound.
void expect_cancelled(std::function<void()> step) {
  handled = 0;
  const auto body = [](void* argument) -> void* {
    const std::shared_ptr<void> unwound(nullptr, [](void* /*unused*/) { handled = 2; });
    for (handled = 1;;) (*static_cast<std::function<void()>*>(argument))();
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, body, &step), 0);
  wait_until([] { return handled == 1; });
  usleep(1000);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_EQ(handled, 2);
}

PRELOADED_TEST(Signals, CancellationUnwindsABlockedHostRead) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  expect_cancelled([&] { get(ends[0], 1); });
}

PRELOADED_TEST(Signals, CancellationLeavesThePoolUsable) {
  const int file = create("f");
  for (int round = 0; round < 100; ++round) {
    expect_cancelled([&] {
      char byte = 0;
      if (pwrite(file, &byte, 1, 0) != 1 || read(file, &byte, 0) != 0) abort();
    });
    write_busily(file);
  }
}

}  // namespace
}  // namespace arckfs_test
