// Two threads of which only one runs at a time, so that a seed still decides everything. The turn
// passes when the one that has it says so, yields, or would sleep.
#pragma once

#include <semaphore.h>

#include <exception>
#include <functional>
#include <thread>

namespace arckfs_test {

class Turns {
 public:
  static inline Turns* current = nullptr;

  // Runs both to their ends, and throws what either threw. on_switch() is called whenever the turn
  // goes from one to the other. It starts and ends with the first.
  static void run(
      const std::function<void()>& first, const std::function<void()>& second,
      const std::function<void()>& on_switch = [] {});

  // Returns when it is the caller's turn again.
  void pass();
  bool is_first() const { return std::this_thread::get_id() == first_id_; }

 private:
  // The standard semaphore itself yields as it waits.
  struct Semaphore {
    Semaphore() { sem_init(&count, 0, 0); }
    void release() { sem_post(&count); }
    void acquire() {
      while (sem_wait(&count) != 0) continue;
    }
    sem_t count{};
  };

  explicit Turns(const std::function<void()>& on_switch) : on_switch_(on_switch) {}
  void keeping_failure(const std::function<void()>& work);

  const std::function<void()>& on_switch_;
  const std::thread::id first_id_ = std::this_thread::get_id();
  Semaphore first_;
  Semaphore second_;
  bool second_ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace arckfs_test
