// Pool descriptors are numbered, copied and closed as the kernel's are.
#include <linux/close_range.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <csetjmp>
#include <fstream>
#include <set>
#include <thread>

#include "tests/preload/bare_calls.h"
#include "tests/preload/harness.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

PRELOADED_TEST(Descriptors, EachNewOneHasTheLowestFreeNumber) {
  closefrom(3);
  close(create("f"));
  Random random(test_seed());
  std::set<int> open_now{0, 1, 2};
  for (int step = 0; step < 20000; ++step) {
    int lowest = 0;
    while (open_now.contains(lowest)) ++lowest;
    const int some = static_cast<int>(random.between(3, 12));
    const bool is_open = open_now.contains(some);
    if (lowest > 12 || random.one_in(2)) {
      ASSERT_EQ(close(some), is_open ? 0 : -1);
      open_now.erase(some);
    } else if (random.one_in(6)) {
      ASSERT_EQ(dup(some), is_open ? lowest : -1);
      if (is_open) open_now.insert(lowest);
    } else if (random.one_in(6)) {
      ASSERT_EQ(dup2(random.pick(open_now), some), some);
      open_now.insert(some);
    } else {
      ASSERT_EQ(open(random.one_in(4) ? "/dev/null" : "f", O_RDONLY), lowest);
      open_now.insert(lowest);
    }
  }
}

PRELOADED_TEST(Descriptors, AClosedOneIsClosedToEveryCall) {
  const int file = create("f");
  close(file);
  struct stat status {};
  EXPECT_ERRNO(write(file, "x", 1), EBADF);
  EXPECT_ERRNO(fstat(file, &status), EBADF);
  EXPECT_ERRNO(fcntl(file, F_GETFD), EBADF);
  EXPECT_ERRNO(dup2(file, 50), EBADF);
  EXPECT_ERRNO(openat(file, "f", O_RDONLY), EBADF);
  EXPECT_ERRNO(close(file), EBADF);
  pollfd entry{file, POLLIN, 0};
  EXPECT_EQ(poll(&entry, 1, -1), 1);
  EXPECT_EQ(entry.revents, POLLNVAL);
  std::array<int, 2> ends{};
  EXPECT_WORKS(pipe(ends.data()));
  EXPECT_EQ(ends[0], file);
}

PRELOADED_TEST(Descriptors, CopiesShareOffsetAndStatusButNotCloseOnExec) {
  const int file = create("f", "a", O_CLOEXEC);
  const int copy = fcntl(file, F_DUPFD, 100);
  EXPECT_EQ(copy, 100);
  EXPECT_EQ(fcntl(file, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(fcntl(copy, F_GETFD), 0);
  EXPECT_WORKS(ioctl(copy, FIOCLEX));
  EXPECT_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
  EXPECT_WORKS(fcntl(file, F_SETFL, O_NONBLOCK));
  EXPECT_NE(fcntl(copy, F_GETFL) & O_NONBLOCK, 0);
  EXPECT_ERRNO(dup3(file, file, 0), EINVAL);
  close(file);
  put(copy, "b");
  EXPECT_EQ(dup2(create(on_host("h")), copy), copy);
  put(copy, "host");
  EXPECT_EQ(contents_of("f"), "ab");
  EXPECT_EQ(contents_of(on_host("h")), "host");
}

PRELOADED_TEST(Descriptors, CloseRangeReachesThem) {
  const int first = create("f");
  const int second = create("g");
  if (close_range(first, first, CLOSE_RANGE_CLOEXEC) != 0) GTEST_SKIP() << "the kernel is too old";
  EXPECT_EQ(fcntl(first, F_GETFD), FD_CLOEXEC);
  EXPECT_WORKS(close_range(second, ~0U, 0));
  EXPECT_ERRNO(write(second, "x", 1), EBADF);
  EXPECT_WORKS(write(first, "x", 1));
}

PRELOADED_TEST(Descriptors, AtTheLimitNothingIsCreated) {
  const int last = create("f");
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit low{static_cast<rlim_t>(last) + 1, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  EXPECT_ERRNO(open("g", O_WRONLY | O_CREAT, 0644), EMFILE);
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_ERRNO(access("g", F_OK), ENOENT);
}

PRELOADED_TEST(Descriptors, AStandInNeverSwallowsData) {
  const int file = create("f");
  EXPECT_LT(unseen_call(SYS_write, words_of(file, "lost", 4)), 0);

  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
  struct {
    size_t bytes = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET;
    int type = SCM_RIGHTS;
    int descriptor = -1;
  } rights;
  rights.descriptor = file;
  msghdr message{};
  message.msg_control = &rights;
  message.msg_controllen = sizeof(rights);
  ASSERT_EQ(unseen_call(SYS_sendmsg, words_of(ends[0], &message)), 0);
  EXPECT_WORKS(recvmsg(ends[1], &message, 0));
  EXPECT_NE(rights.descriptor, file);
  EXPECT_EQ(write(rights.descriptor, "lost", 4), -1);
  EXPECT_WORKS(sendmsg(ends[0], &message, 0)) << "that one is the host's";

  close(rights.descriptor = create("closed"));
  EXPECT_ERRNO(sendmsg(ends[0], &message, 0), EBADF);
}

PRELOADED_TEST(Descriptors, AFileIsAlwaysReadyAndNoSocket) {
  const int file = create("f");
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  std::array<pollfd, 2> entries{{{ends[0], POLLIN, 0}, {file, POLLIN | POLLOUT, 0}}};
  EXPECT_EQ(poll(entries.data(), entries.size(), -1), 1);
  EXPECT_EQ(entries[1].revents, POLLIN | POLLOUT);
  fd_set readable{};
  FD_SET(file, &readable);
  fd_set writable = readable;
  EXPECT_EQ(select(file + 1, &readable, &writable, nullptr, nullptr), 2);
  epoll_event event{};
  EXPECT_ERRNO(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, file, &event), EPERM);
  EXPECT_ERRNO(send(file, "x", 1, 0), ENOTSOCK);
  EXPECT_ERRNO(listen(file, 1), ENOTSOCK);
}

PRELOADED_TEST(Descriptors, PollRefusesTooManyEntriesWithoutReadingThem) {
  create("f");
  constexpr size_t kPage = 4096;
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_NONE), 0);
  const rlimit few{64, 64};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  EXPECT_ERRNO(syscall(SYS_poll, pages + kPage - sizeof(pollfd), 65, 0), EINVAL);
}

// Calls abandon(wait) many times, where wait() polls a pool file for nothing and never returns.
void expect_no_leak_from_polls(void (*abandon)(void* (*wait)(void*))) {
  constexpr long kRounds = 400;
  static std::array<pollfd, 1000> entries;  // about two pages
  entries.fill({create("f"), 0, 0});
  const auto resident_pages_after = [&](long rounds) {
    while (rounds-- > 0) {
      abandon([](void* /*unused*/) -> void* {
        for (;;) poll(entries.data(), entries.size(), -1);
      });
    }
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages;
  };
  const long before = resident_pages_after(20);
  EXPECT_LT(resident_pages_after(kRounds) - before, kRounds);
}

PRELOADED_TEST(Descriptors, ACancelledPollLeaksNothing) {
  expect_no_leak_from_polls([](void* (*wait)(void*)) {
    pthread_t thread{};
    ASSERT_EQ(pthread_create(&thread, nullptr, wait, nullptr), 0);
    usleep(1000);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
  });
}

PRELOADED_TEST(Descriptors, APollThatIsJumpedOutOfLeaksNothing) {
  static sigjmp_buf back;
  signal(SIGALRM, [](int /*signal*/) { siglongjmp(back, 1); });
  expect_no_leak_from_polls([](void* (*wait)(void*)) {
    if (sigsetjmp(back, 1) != 0) return;
    const itimerval soon{{}, {0, 1000}};
    setitimer(ITIMER_REAL, &soon, nullptr);
    wait(nullptr);
  });
}

PRELOADED_TEST(Descriptors, EightThreadsNeverMixThemUp) {
  std::array<std::jthread, 8> threads;
  for (int id = 0; id < 8; ++id) {
    threads[id] = std::jthread([id] {
      const std::string name = std::to_string(id);
      for (int round = 0; round < 2000; ++round) {
        const std::string path = round % 5 == 0 ? on_host(name) : name;
        const std::string data = pattern(id * 2000 + round, 300);
        ASSERT_EQ(close(create(path, data)), 0);
        ASSERT_EQ(contents_of(path), data);
      }
    });
  }
}

PRELOADED_TEST(Descriptors, OneMayBeReplacedWhileInUse) {
  close(create("a", "a"));
  close(create("b", "b"));
  const int shared = open("a", O_RDONLY);
  std::atomic<bool> done = false;
  const std::jthread reader([&] {
    for (char byte = 0; !done;) ASSERT_EQ(pread(shared, &byte, 1, 0), 1);
  });
  for (int round = 0; round < 50000; ++round) {
    const int file = open(round % 2 == 0 ? "a" : "b", O_RDONLY);
    EXPECT_EQ(dup2(file, shared), shared);
    close(file);
  }
  done = true;
}

PRELOADED_TEST(Descriptors, OneOfSeveralThreadsCannotUnshareThoseOfThePool) {
  const int file = create("f");
  std::jthread([&] {
    EXPECT_ERRNO(close_range(file, file, CLOSE_RANGE_UNSHARE), EINVAL);
    EXPECT_ERRNO(unshare(CLONE_FILES), EINVAL);
    in_child([&] { EXPECT_WORKS(close_range(file, file, CLOSE_RANGE_UNSHARE)); });
  }).join();
  EXPECT_WORKS(write(file, "x", 1));
}

}  // namespace
}  // namespace arckfs_test
