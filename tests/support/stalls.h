// Ways to make a call wait, and to signal it meanwhile.
#pragma once

#include <sys/time.h>

#include <chrono>
#include <csignal>
#include <fstream>

#include "tests/support/child.h"
#include "tests/support/client.h"

namespace arckfs_test {

// A process that is in the middle of overwriting a file's first page with 'n', until it is
// released. The source of its write cannot be read, and its handler of SIGSEGV waits.
class StuckWriter {
 public:
  static constexpr size_t kBytes = 4 * kKiB;

  StuckWriter(const std::string& pool, const std::string& path)
      : process_([&] { write_slowly(pool, path); }) {
    stuck_.wait(process_);
  }

  pid_t pid() const { return process_.pid(); }
  // For any process, and for a signal handler.
  void release() const { released_.set(); }
  void finish() {
    release();
    process_.join();
  }

 private:
  void write_slowly(const std::string& pool, const std::string& path) const {
    static const StuckWriter* const self = this;
    static void* const source =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(source, 'n', kBytes);
    require(mprotect(source, kBytes, PROT_NONE) == 0, "mprotect");
    const arck::Pool attached = arck::Pool::attach(pool).value();
    const arck::File file = attached.root().value().open(path, O_RDWR | O_CREAT, 0644).value();
    signal(SIGSEGV, [](int) {
      self->stuck_.set();
      self->released_.wait();
      mprotect(source, kBytes, PROT_READ);
    });
    ASSERT_OK(file.pwrite(source, kBytes, 0));
  }

  const Event stuck_;
  const Event released_;
  Child process_;
};

// Runs a handler of SIGALRM that often, for as long as this lives.
class Ticker {
 public:
  Ticker(
      std::chrono::microseconds period, int flags, void (*handler)(int) = [](int) {}) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    const timeval each{period.count() / 1'000'000, period.count() % 1'000'000};
    const itimerval timer{each, each};
    require(sigaction(SIGALRM, &action, nullptr) == 0, "sigaction");
    require(setitimer(ITIMER_REAL, &timer, nullptr) == 0, "setitimer");
  }
  Ticker(const Ticker&) = delete;
  ~Ticker() {
    const itimerval never{};
    setitimer(ITIMER_REAL, &never, nullptr);
  }
};

// A wait for a file lasts this long before it gives EINTR.
inline constexpr std::chrono::milliseconds kLeastWait{100};

// Returns call(), which is an errno or zero. Fails the test if that is EINTR, and came too soon.
inline int error_of_wait(const std::function<int()>& call) {
  const auto start = std::chrono::steady_clock::now();
  const int error = call();
  const bool is_early = error == EINTR && std::chrono::steady_clock::now() - start < kLeastWait;
  EXPECT_FALSE(is_early);
  return error;
}

// Whether a thread, of any process, is in a sleep that a signal would end.
inline bool is_asleep(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(thread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

}  // namespace arckfs_test
