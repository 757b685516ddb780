#include "libfs/base/wait.h"

#include <pthread.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "corestate/base/futex.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int64_t kLeastWaitNs = 100'000'000;

// futex_waitv() and its argument, which older headers lack.
constexpr long kSysFutexWaitv = 449;
constexpr uint32_t kFutexOf32Bits = 2;
struct WatchedFutex {
  uint64_t value;
  uint32_t* at;
  uint32_t flags = kFutexOf32Bits;
  uint32_t reserved = 0;
};

constinit std::atomic<bool> lacks_waitv = false;

// A timed FUTEX_WAIT gives EINTR after any handler, and does not say which has run.
bool has_handler_without_restart() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    const bool is_fault = signal == SIGBUS || signal == SIGSEGV || signal == SIGILL ||
                          signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
    if (!is_fault && sigismember(&blocked, signal) == 0 &&
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN && (action.sa_flags & SA_RESTART) == 0) {
      return true;
    }
  }
  return false;
}

void set_deadline(timespec& deadline, int64_t at_ns) {
  deadline = {at_ns / kNanosecondsPerSecond, at_ns % kNanosecondsPerSecond};
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

Wait::Wait(Kind kind)
    : start_ns_(now_ns(CLOCK_MONOTONIC)),
      kind_(kind),
      can_end_(thread_waits.mode >= Waits::kMayEnd ||
               (thread_waits.mode == Waits::kByDefault && front_end == nullptr)) {}

bool Wait::watches_two_words() {
  return !lacks_waitv.load(std::memory_order_relaxed) &&
         (front_end == nullptr || !front_end->is_filtered());
}

// A cancelled thread unwinds from any instruction here, so nothing has a destructor.
[[gnu::noinline]] void Wait::sleep(Word word, int64_t until_ns, Word second) {
  // Where handlers run meanwhile, one may call the library and sleep in its turn.
  timespec own_deadline;
  timespec& deadline = front_end != nullptr ? thread_waits.deadline : own_deadline;
  set_deadline(deadline, until_ns);
  if (const int64_t due = due_ns(); due < until_ns) set_deadline(deadline, due);

  // Only futex_waitv() has both a timeout and the restart that a handler asks for.
  const bool minds_handlers = can_end_ && front_end == nullptr;
  const bool by_waitv = (minds_handlers || second.at != nullptr) && watches_two_words();
  const std::array<WatchedFutex, 2> words{{{word.value, word.at}, {second.value, second.at}}};
  const int allowed = allow_cancellation();
  const long result = by_waitv ? syscall(kSysFutexWaitv, words.data(), second.at != nullptr ? 2 : 1,
                                         0, &deadline, CLOCK_MONOTONIC)
                               : syscall(SYS_futex, word.at, FUTEX_WAIT_BITSET, word.value,
                                         &deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
  const int error = result < 0 ? errno : 0;
  forbid_cancellation(allowed);
  if (error == EINTR) {
    note_handler(by_waitv);
  } else if (by_waitv && error != 0 && error != EAGAIN && error != ETIMEDOUT && error != EFAULT) {
    lacks_waitv = true;
  }
}

void Wait::note_handler(bool minds_restart) {
  if (can_end_ && front_end == nullptr && (minds_restart || has_handler_without_restart())) {
    interrupted_ = 1;
  }
}

Signals Wait::signals() const {
  if (!can_end_) return Signals::kNone;
  if (front_end == nullptr) return interrupted_ != 0 ? Signals::kFail : Signals::kNone;
  if (thread_waits.mode == Waits::kEndedToFail) return Signals::kFail;
  return std::max(front_end->held_back(),
                  thread_waits.have_ended() ? Signals::kRestart : Signals::kNone);
}

int64_t Wait::due_ns() const {
  const Signals come = signals();
  if (come == Signals::kNone) return kNever;
  if (kind_ == kForLock) return start_ns_;
  return start_ns_ + (come == Signals::kFail ? kLeastWaitNs : front_end->restart_after_ns);
}

bool Wait::is_due() const {
  const int64_t due = due_ns();
  return due != kNever && due <= now_ns(CLOCK_MONOTONIC);
}

int Wait::end() const {
  if (front_end == nullptr || !can_end_) return -EINTR;
  // A signal without SA_RESTART may have come since the wait was found due for one with it.
  const bool fails = signals() == Signals::kFail;
  while (fails && !is_due()) sleep_ns(due_ns() - now_ns(CLOCK_MONOTONIC));
  thread_waits.mode = fails ? Waits::kEndedToFail : Waits::kEndedToRestart;
  return -EINTR;
}

Wait::Terms Wait::terms() {
  constexpr int64_t kBeforeHandlersNs = 20'000'000;
  if (!can_end_) return {};
  // Cleared before the signals are looked at, so that a later one sets it again.
  uint32_t& alerted = front_end != nullptr ? thread_waits.alerted : interrupted_;
  if (front_end != nullptr) alerted = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const int64_t due = due_ns();
  if (due == kNever) return {&alerted, kind_ == kForLock ? 0 : kBeforeHandlersNs};
  alerted = 1;
  return {&alerted, std::max<int64_t>(due - now_ns(CLOCK_MONOTONIC), 0)};
}

// As in sleep(), nothing has a destructor.
[[gnu::noinline]] int Wait::sleep_in(int descriptor, unsigned long command, const void* argument) {
  const int allowed = allow_cancellation();
  const int result = ioctl(descriptor, command, argument);
  const int error = errno;
  forbid_cancellation(allowed);
  if (result < 0 && error == EINTR) interrupted_ = 1;
  errno = error;
  return result;
}

// A front end holds the signal of cancellation back, as it does any other.
int Wait::allow_cancellation() const {
  int type = PTHREAD_CANCEL_ASYNCHRONOUS;
  // NOLINTNEXTLINE(bugprone-*,cert-*,concurrency-*): as libc does around a call that blocks
  if (kind_ == kForLock && front_end == nullptr) pthread_setcanceltype(type, &type);
  return type;
}

void Wait::forbid_cancellation(int allowed) {
  if (allowed != PTHREAD_CANCEL_ASYNCHRONOUS) pthread_setcanceltype(allowed, nullptr);
}

}  // namespace arckfs_internal::libfs
