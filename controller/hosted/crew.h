// The threads of a hosted controller. One leads: it takes requests, and runs the core.
//
// Most jobs take microseconds, which is less than handing one over would. So the leader carries
// them out itself. While there are jobs, a deputy wakes now and then, and takes the lead if it
// finds the leader inside a long one. So long jobs run side by side, and hold up no request.
#pragma once

#include <condition_variable>
#include <functional>
#include <thread>
#include <vector>

#include "controller/hosted/platform.h"

namespace arckfs_internal::hosted {

// What the leader does between jobs.
class Duties {
 public:
  // Gives the core what has arrived, and runs it. Returns false to end the crew. The lock is held.
  virtual bool attend() = 0;
  // Waits until there may be something to attend to, or until that time. The lock is not held.
  virtual void await(uint64_t due_ns) = 0;
  // Ends that wait, from any thread.
  virtual void ring() = 0;

 protected:
  ~Duties() = default;
};

class Crew {
 public:
  Crew(controller::Machinery& machinery, Duties& duties) : machinery_(machinery), duties_(duties) {}

  // Returns once attend() has said to, and every job that was started has been finished.
  void run();

 private:
  void work() ABSL_NO_THREAD_SAFETY_ANALYSIS;
  void lead() ABSL_EXCLUSIVE_LOCKS_REQUIRED(machinery_.lock);
  bool deputise() ABSL_EXCLUSIVE_LOCKS_REQUIRED(machinery_.lock);
  void carry_out(arckfs_job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(machinery_.lock);
  void need_deputy();

  controller::Machinery& machinery_;
  Duties& duties_;
  const size_t most_threads_ = controller::verifier_threads();

  // The core's lock guards the rest.
  std::vector<std::jthread> threads_;  // but the first
  std::condition_variable_any called_;
  size_t busy_ = 0;     // threads that are inside jobs
  size_t resting_ = 0;  // those that wait to be called
  bool has_leader_ = false;
  bool is_over_ = false;
  // The deputy reads these two without the lock.
  std::atomic<uint64_t> away_ns_ = 0;  // when the leader went into its job; zero if it is in none
  std::atomic<uint64_t> jobs_ = 0;     // that leaders have started
  enum class Deputy { kNone, kCalled, kOnDuty } deputy_ = Deputy::kNone;
  uint64_t leaders_ = 0;  // so far
};

}  // namespace arckfs_internal::hosted
