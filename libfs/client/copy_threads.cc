#include "libfs/client/copy_threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <csignal>

#include "corestate/medium/cpu_keys.h"
#include "libfs/base/no_cancel.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {
namespace {

// Waking a thread takes about half as long, so a series of calls finds it awake.
constexpr int64_t kAwakeNs = 100'000;
constexpr timespec kAsleepBeforeLeaving{2, 0};

class BlockedSignals {
 public:
  explicit BlockedSignals(std::initializer_list<int> except = {}) {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int signal : except) sigdelset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

struct PosixThread {
  static void* start(void (*body)(void*), void* argument) {
    auto thread = std::make_unique<PosixThread>(PosixThread{body, argument, {}});
    const auto enter = [](void* self) -> void* {
      static_cast<PosixThread*>(self)->body(static_cast<PosixThread*>(self)->argument);
      return nullptr;
    };
    const BlockedSignals inherited;
    return pthread_create(&thread->id, nullptr, enter, thread.get()) == 0 ? thread.release()
                                                                          : nullptr;
  }
  static void join(void* started) {
    const std::unique_ptr<PosixThread> thread(static_cast<PosixThread*>(started));
    const NoCancel no_cancel;
    pthread_join(thread->id, nullptr);
  }
  static long system_call(long number, const long* with) {
    const long result = syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
    return result == -1 ? -errno : result;
  }

  void (*body)(void*);
  void* argument;
  pthread_t id;
};

constexpr ThreadKit kPosixThreads{PosixThread::start, PosixThread::join, PosixThread::system_call};

}  // namespace

constinit const ThreadKit* thread_kit = &kPosixThreads;

// The mailbox of one thread. Only its borrower calls offer(), withdraw() and dismiss().
class alignas(128) CopyThreads::Seat {
 public:
  void assign(const ThreadKit& kit, const Teams& teams, size_t team) {
    kit_ = &kit;
    cpus_ = &teams.all[team].cpus;
    team_ = team;
  }

  bool try_borrow() {
    return !borrowed_.load(std::memory_order_relaxed) && !borrowed_.exchange(true);
  }
  void give_back() { borrowed_.store(false, std::memory_order_release); }

  void offer(Errand& errand, int from_cpu) {
    callers_cpu_ = from_cpu;
    errand_ = &errand;
    if (has_keys_) rights_ = cpu::rights();
    const State before = state_.exchange(kOffered);
    if (before == kAsleep) wake();
    if (before != kAbsent) return;
    join();
    thread_ = kit_->start([](void* seat) { static_cast<Seat*>(seat)->serve(); }, this);
    if (thread_ == nullptr) state_ = kAbsent;
  }

  void withdraw() {
    if (change(kOffered, kIdle)) return;
    spin_while(kWorking);
    if (!change(kWorking, kAwaited)) return;
    while (state_ == kAwaited) sleep_while(kAwaited, nullptr);
  }

  void dismiss() {
    if (state_.exchange(kAbsent) == kAsleep) wake();
    join();
  }

 private:
  enum State : uint32_t {
    kAbsent,  // there is no thread, or it is on its way out
    kIdle,
    kAsleep,
    kOffered,
    kWorking,
    kAwaited,  // working, and its borrower is asleep
  };

  void serve() {
    if (has_keys_) cpu::set_rights(cpu::kDefaultKeyOnly);
    ask_kernel(SYS_prctl, PR_SET_NAME, "arckfs-copy");
    int avoided = CPU_SETSIZE;
    while (state_ != kAbsent) {
      if (const int cpu = callers_cpu_; std::exchange(avoided, cpu) != cpu) bind_away_from(cpu);
      if (change(kOffered, kWorking)) work();
      spin_while(kIdle);
      change(kIdle, kAsleep);
      if (state_ == kAsleep && sleep_while(kAsleep, &kAsleepBeforeLeaving) == -ETIMEDOUT &&
          change(kAsleep, kAbsent)) {
        return;
      }
    }
  }

  // On a busy machine the scheduler would often wake it beside its borrower, to take turns there.
  void bind_away_from(int cpu) const {
    cpu_set_t others = *cpus_;
    CPU_CLR(cpu, &others);
    if (ask_kernel(SYS_sched_setaffinity, 0, sizeof others, &others) != 0) {
      ask_kernel(SYS_sched_setaffinity, 0, sizeof *cpus_, cpus_);
    }
  }

  void work() {
    if (has_keys_) cpu::set_rights(rights_);
    errand_->help(team_);
    if (has_keys_) cpu::set_rights(cpu::kDefaultKeyOnly);
    if (state_.exchange(kIdle) == kAwaited) wake();
  }

  void join() {
    if (thread_ != nullptr) kit_->join(std::exchange(thread_, nullptr));
  }

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void spin_while(State state) const {
    constexpr int kSpinsPerLook = 64;  // at the clock
    for (int64_t end_ns = 0;;) {
      for (int spins = 0; spins < kSpinsPerLook; ++spins) {
        if (state_ != state) return;
        cpu::relax();
      }
      timespec now{};
      if (ask_kernel(SYS_clock_gettime, CLOCK_MONOTONIC, &now) != 0) return;
      const int64_t at_ns = now.tv_sec * kNanosecondsPerSecond + now.tv_nsec;
      if (end_ns == 0) end_ns = at_ns + kAwakeNs;
      if (at_ns >= end_ns) return;
    }
  }

  long sleep_while(State state, const timespec* limit) const {
    return ask_kernel(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, limit);
  }
  // The thread may be asleep again before its borrower has woken.
  void wake() const { ask_kernel(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 2); }

  template <typename... Words>
  long ask_kernel(long number, Words... words) const {
    const std::array<long, 6> arguments{(long)words...};  // NOLINT(google-readability-casting)
    return kit_->system_call(number, arguments.data());
  }

  std::atomic<State> state_ = kAbsent;
  std::atomic<bool> borrowed_ = false;
  std::atomic<int> callers_cpu_ = -1;
  const bool has_keys_ = cpu::has_keys();
  cpu::Rights rights_ = 0;
  Errand* errand_ = nullptr;
  void* thread_ = nullptr;
  const ThreadKit* kit_ = nullptr;
  const cpu_set_t* cpus_ = nullptr;
  size_t team_ = 0;
};

CopyThreads::CopyThreads(Teams plan, const ThreadKit& kit)
    : teams(std::move(plan)),
      seat_count_(teams.all.size() * Team::kMostThreads),
      seats_(new Seat[seat_count_]) {
  for (size_t seat = 0; seat < seat_count_; ++seat) {
    seats_[seat].assign(kit, teams, seat / Team::kMostThreads);
  }
}

CopyThreads::~CopyThreads() {
  while_stopped([] {});
}

void CopyThreads::run(Errand& errand) {
  static_assert(Teams::kMost * Team::kMostThreads <= 64);
  const BlockedSignals blocked({SIGSEGV, SIGBUS, SIGSYS, SIGTRAP});
  const int here = sched_getcpu();
  size_t nearest = 0;
  uint64_t borrowed = 0;
  for (size_t number = 0; number < teams.all.size(); ++number) {
    const Team& team = teams.all[number];
    size_t wanted = errand.hands_for(number);
    if (wanted != 0 && CPU_ISSET(here, &team.cpus)) {
      nearest = number;
      wanted = std::min<size_t>(wanted, CPU_COUNT(&team.cpus)) - 1;
    }
    const size_t first = number * Team::kMostThreads;
    for (size_t seat = first; seat < first + team.threads && wanted != 0; ++seat) {
      if (!seats_[seat].try_borrow()) continue;
      seats_[seat].offer(errand, here);
      borrowed |= uint64_t{1} << seat;
      --wanted;
    }
  }
  errand.lead(nearest);
  for (; borrowed != 0; borrowed &= borrowed - 1) {
    Seat& seat = seats_[std::countr_zero(borrowed)];
    seat.withdraw();
    seat.give_back();
  }
}

void CopyThreads::while_stopped(const std::function<void()>& action) {
  const std::span seats(seats_.get(), seat_count_);
  for (Seat& seat : seats) {
    while (!seat.try_borrow()) sched_yield();
    seat.dismiss();
  }
  action();
  for (Seat& seat : seats) seat.give_back();
}

}  // namespace arckfs_internal::libfs
