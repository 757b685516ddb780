#include "controller/hosted/crew.h"

#include <csignal>
#include <utility>

#include "corestate/base/futex.h"

namespace arckfs_internal::hosted {
namespace {

constexpr int64_t kLookNs = 300'000;
constexpr uint64_t kLongJobNs = 100'000;
constexpr int kMostIdleLooks = 16;  // after which the deputy rests

}  // namespace

void Crew::run() {
  work();
  std::unique_lock lock(machinery_.lock);
  const std::vector<std::jthread> threads = std::move(threads_);
  lock.unlock();
}

void Crew::work() {
  std::unique_lock lock(machinery_.lock);
  while (!is_over_) {
    if (!has_leader_) {
      lead();
    } else if (deputy_ == Deputy::kCalled) {
      if (deputise()) lead();
    } else {
      ++resting_;
      called_.wait(lock);
      --resting_;
    }
  }
  called_.notify_all();
}

// Returns when another thread has taken the lead, or the crew is to end.
void Crew::lead() {
  const uint64_t number = ++leaders_;
  has_leader_ = true;
  away_ns_ = 0;
  while (!(is_over_ = !duties_.attend())) {
    // The last thread must stay free for requests.
    arckfs_job* const job =
        busy_ + 1 < most_threads_ ? arckfs_core_take_job(machinery_.core()) : nullptr;
    if (job == nullptr) {
      const uint64_t due_ns = arckfs_core_next_due(machinery_.core());
      if (due_ns == 0) {
        machinery_.lock.let_others_in();
        continue;
      }
      machinery_.lock.unlock();
      duties_.await(due_ns);
      machinery_.lock.lock();
      continue;
    }
    need_deputy();
    jobs_.store(jobs_ + 1, std::memory_order_relaxed);
    away_ns_.store(job->taken_ns, std::memory_order_relaxed);
    carry_out(*job);
    if (leaders_ != number) return duties_.ring();
    away_ns_.store(0, std::memory_order_relaxed);
  }
}

// Whoever waited for it is answered at once.
void Crew::carry_out(arckfs_job& job) {
  ++busy_;
  machinery_.lock.unlock();
  const int result = machinery_.carry_out(job);
  machinery_.lock.lock();
  --busy_;
  arckfs_core_finish_job(&job, result);
  arckfs_core_run(machinery_.core());
}

// Without another thread, as under a limit on processes, requests wait for each job.
void Crew::need_deputy() {
  if (deputy_ != Deputy::kNone) return;
  deputy_ = Deputy::kCalled;
  if (resting_ != 0) return called_.notify_one();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  try {
    if (threads_.size() + 1 < most_threads_) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    deputy_ = Deputy::kNone;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Returns whether this thread is to lead.
bool Crew::deputise() {
  const auto is_long = [&] {
    const uint64_t away_ns = away_ns_.load(std::memory_order_relaxed);
    return away_ns != 0 && arckfs_now_ns() - away_ns >= kLongJobNs;
  };
  deputy_ = Deputy::kOnDuty;
  for (bool is_idle = false; !is_over_ && !is_long() && (!is_idle || away_ns_ != 0);) {
    machinery_.lock.unlock();
    int idle_looks = 0;
    for (uint64_t seen = jobs_; idle_looks < kMostIdleLooks && !is_long();) {
      sleep_ns(kLookNs);
      const uint64_t before = std::exchange(seen, jobs_);
      idle_looks = seen == before ? idle_looks + 1 : 0;
    }
    is_idle = idle_looks == kMostIdleLooks;
    machinery_.lock.lock();
  }
  deputy_ = Deputy::kNone;
  return !is_over_ && away_ns_ != 0;
}

}  // namespace arckfs_internal::hosted
