#include "libfs/base/sleepers.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "corestate/base/futex.h"
#include "libfs/base/wait.h"

namespace arckfs_internal::libfs {
namespace {

// A timeout of zero is none.
long futex(const LockState& lock, const uint32_t& word, int operation, uint32_t value,
           int64_t timeout_ns = 0) {
  const timespec timeout{timeout_ns / kNanosecondsPerSecond, timeout_ns % kNanosecondsPerSecond};
  const std::array<long, 6> arguments{reinterpret_cast<long>(&word),
                                      operation | (lock.is_shared ? 0 : FUTEX_PRIVATE_FLAG), value,
                                      timeout_ns != 0 ? reinterpret_cast<long>(&timeout) : 0};
  return lock.system_call(SYS_futex, arguments.data());
}

void pause_for(int pauses) {
  for (int i = 0; i < pauses; ++i) cpu::relax();
}

}  // namespace

long call_through_libc(long number, const long* arguments) {
  const int before = errno;
  const long result = syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                              arguments[4], arguments[5]);
  const int error = std::exchange(errno, before);
  return result == -1 ? -error : result;
}

// One thread's wait. Heirs sleep on the lock's count, and the others on the sleepers' word.
class Sleepers::Waiter {
 public:
  Waiter(uint32_t& word, const LockState& lock) : word_(word), lock_(lock) {}
  Waiter(const Waiter&) = delete;
  // The lock is held by now. A release wakes only one sleeper, so that one sees to the next.
  ~Waiter() {
    for (uint32_t word = load_once(word_);
         has_slept_ && !exchange(word, (word | kAsleep) & ~kResting);) {
    }
    for (uint32_t word = load_once(word_);
         is_heir_ && word >= kHeir && !exchange(word, word - kHeir);) {
    }
  }

  // Whether it got the lock. Each look takes the lock's line from its holder, so they grow rarer.
  bool spin(absl::FunctionRef<bool()> try_take) {
    was_saturated_ =
        !is_heir_ && !lock_.is_shared && (has_slept_ || load_once(word_) != 0) && is_saturated();
    if (was_saturated_) {
      if (was_passed_over_) rest();
      return false;
    }
    // A hold that has sent others to sleep is unlikely to end soon.
    const int most = !is_heir_ && (load_once(word_) & kAsleep) != 0 ? kSpins / 4 : kSpins;
    const uint32_t released = (load_once(lock_.count) + 1) & ~1U;
    bool may_defer = !has_slept_;
    for (int spun = 0, gap = kFirstGap; spun < most;
         spun += gap, gap = std::min(2 * gap, kLastGap)) {
      pause_for(gap);
      // A thread that takes the lock again at once gets far more done if it is left to keep the
      // data in its own cache for a while.
      if (may_defer && static_cast<int32_t>(load_once(lock_.count) - released) > 0) {
        may_defer = false;
        pause_for(kDeferral);
      }
      if (load_once(lock_.count) % 2 == 0 && may_take(load_once(word_)) && try_take()) return true;
    }
    return false;
  }

  // Becomes an heir, if it has had its turn to be woken and has missed the lock.
  bool claim_turn() {
    if (is_heir_ || !was_passed_over_) return false;
    __atomic_fetch_add(&word_, kHeir, __ATOMIC_SEQ_CST);
    since_ns_ = 0;
    return is_heir_ = true;
  }

  // Returns at once if the lock can be had; and within `most_ns`, unless that is zero.
  void sleep(absl::FunctionRef<void()> when_stuck, int64_t most_ns = 0, Wait* wait = nullptr) {
    const uint32_t word =
        is_heir_ ? load_once(word_) : __atomic_fetch_or(&word_, kAsleep, __ATOMIC_SEQ_CST);
    const uint32_t count = load_once(lock_.count);
    if (count % 2 == 0 && may_take(word) && !(was_saturated_ && (word & kResting) != 0)) return;
    if (is_heir_ && word < kHeir) {  // it was taken for gone, and claims its turn again
      is_heir_ = false;
      was_passed_over_ = true;
      return;
    }
    const int64_t start_ns = now_ns(CLOCK_MONOTONIC);
    if (since_ns_ == 0) since_ns_ = start_ns;
    if (!std::exchange(has_slept_, true) || count != last_count_) unchanged_since_ns_ = start_ns;
    last_count_ = count;
    const int64_t unchanged_ns = start_ns - unchanged_since_ns_;
    if (count % 2 == 0 && unchanged_ns >= kFirstTimeoutNs) {
      // The heirs have left a free lock untaken, so they are stopped or gone.
      __atomic_fetch_and(&word_, kAsleep, __ATOMIC_SEQ_CST);
      return;
    }
    if (unchanged_ns >= kStuckNs) when_stuck();

    const int64_t waited_ns = start_ns - since_ns_;
    const int64_t timeout_ns = timeout_for(word, count, waited_ns, most_ns);
    const long result = is_heir_ ? futex(lock_, lock_.count, FUTEX_WAIT, count, timeout_ns)
                                 : futex(lock_, word_, FUTEX_WAIT, word | kAsleep, timeout_ns);
    if (result == -EINTR && wait != nullptr) wait->note_handler(timeout_ns == 0);
    // The kernel cannot share a futex in the module's memory.
    if (result == -EFAULT) sleep_ns(std::clamp(waited_ns / 4, kFirstPollNs, kLastPollNs));
    // Many can time out together. If they all became heirs, they would form a convoy.
    was_passed_over_ = result == 0 || (result == -EAGAIN && was_saturated_) ||
                       (result != -EAGAIN && load_once(lock_.count) != count && word < kHeir &&
                        load_once(word_) < kHeir && waited_ns >= kFirstTimeoutNs);
  }

 private:
  // These four are in pauses, of some 25 ns each.
  static constexpr int kSpins = 256;  // about as long as it takes to sleep and be woken
  static constexpr int kFirstGap = 8;
  static constexpr int kLastGap = 32;
  static constexpr int kDeferral = 256;
  static constexpr int64_t kRestNs = 200'000;
  static constexpr int64_t kFirstTimeoutNs = 5'000'000;
  static constexpr int64_t kLastTimeoutNs = 500'000'000;
  static constexpr int64_t kStuckNs = 100'000'000;
  static constexpr int64_t kFirstPollNs = 50'000;
  static constexpr int64_t kLastPollNs = 100'000'000;

  // How long to sleep, given the word and the count as last seen. Zero is until woken.
  int64_t timeout_for(uint32_t word, uint32_t count, int64_t waited_ns, int64_t most_ns) const {
    // A release that is under way may miss kAsleep, so whoever has just set that looks again.
    const bool is_sure_of_waking = !lock_.is_shared && !is_heir_ && word == kAsleep;
    if (is_sure_of_waking) return most_ns;
    int64_t timeout_ns = std::clamp(waited_ns, kFirstTimeoutNs, kLastTimeoutNs);
    if (count % 2 == 0 && word >= kHeir) {
      timeout_ns = kFirstTimeoutNs;  // the lock is free, and its heirs may be gone
    } else if (!is_heir_ && (word & kResting) != 0) {
      timeout_ns = kLastTimeoutNs;  // the one that rests will wake the next
    }
    return most_ns != 0 ? std::min(timeout_ns, most_ns) : timeout_ns;
  }

  // Whether running threads keep the lock so busy that one more would only get in their way.
  bool is_saturated() const {
    constexpr uint32_t kLooks = 8;
    const uint32_t first = load_once(lock_.count);
    uint32_t held = 0;
    for (uint32_t look = 0; look < kLooks; ++look) {
      pause_for(kLastGap / 2);
      held += load_once(lock_.count) % 2;
    }
    return 2 * held >= kLooks && load_once(lock_.count) - first >= kLooks;
  }
  // Lets them run for a while, and then claims its turn; unless another waiter is doing so.
  void rest() {
    was_passed_over_ = (__atomic_fetch_or(&word_, kResting, __ATOMIC_SEQ_CST) & kResting) == 0;
    const uint32_t unwoken = 0;
    if (was_passed_over_) futex(lock_, unwoken, FUTEX_WAIT, unwoken, kRestNs);
  }

  bool may_take(uint32_t word) const { return is_heir_ || word < kHeir; }
  bool exchange(uint32_t& from, uint32_t to) {
    return __atomic_compare_exchange_n(&word_, &from, to, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
  }

  uint32_t& word_;
  const LockState lock_;
  bool has_slept_ = false;
  bool was_passed_over_ = false;
  bool was_saturated_ = false;
  bool is_heir_ = false;
  uint32_t last_count_ = 0;
  int64_t since_ns_ = 0;  // when it first slept, as an heir if it is one
  int64_t unchanged_since_ns_ = 0;
};

void Sleepers::wait(LockState lock, absl::FunctionRef<bool()> try_take,
                    absl::FunctionRef<void()> when_stuck) {
  Waiter waiter(word_, lock);
  while (!waiter.spin(try_take)) {
    if (!waiter.claim_turn()) waiter.sleep(when_stuck);
  }
}

// Any signal ends a sleep that has a timeout, even one that a front end holds back.
int Sleepers::wait_unless_interrupted(LockState lock, absl::FunctionRef<bool()> try_take) {
  constexpr int64_t kLongestSleepNs = 5 * kNanosecondsPerSecond;
  std::optional<Wait> wait;
  for (Waiter waiter(word_, lock); !wait || !wait->is_due();) {
    if (waiter.spin(try_take)) return 0;
    if (waiter.claim_turn()) continue;
    if (!wait) wait.emplace();
    const int64_t left_ns = wait->due_ns() - now_ns(CLOCK_MONOTONIC);
    const bool is_untimed = front_end == nullptr && wait->due_ns() == Wait::kNever;
    waiter.sleep([] {}, is_untimed ? 0 : std::clamp<int64_t>(left_ns, 1, kLongestSleepNs), &*wait);
  }
  wake(lock);  // in case this thread had been woken to take it
  return wait->end();
}

void Sleepers::wake(LockState lock) {
  if (have_heir()) {
    futex(lock, lock.count, FUTEX_WAKE, 1);
  } else if ((load_once(word_) & kResting) == 0 &&
             (__atomic_fetch_and(&word_, ~kAsleep, __ATOMIC_SEQ_CST) & kAsleep) != 0) {
    futex(lock, word_, FUTEX_WAKE, 1);
  }
}

}  // namespace arckfs_internal::libfs
