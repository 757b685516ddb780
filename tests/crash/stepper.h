// Stops the caller at each step of its changes. It hides the pool's pages, so that it sees loads as
// well as stores, and sees them before they are made.
#pragma once

#include <csignal>

#include "tests/crash/world.h"

namespace arckfs_test {

struct Step {
  enum Kind : uint8_t { kBeforeLoad, kBeforeStore, kAfterStore };  // a write-back counts as a store

  Kind kind;
  uint32_t page;
  uintptr_t instruction;  // that last turned to a page
  const arckfs_worker& worker;
};

// Only one may exist at a time, and no second thread may use the pool meanwhile.
class Stepper {
 public:
  // visit() sees the pool as it is, and may use any other client. It must not throw.
  Stepper(World& world, std::function<void(const Step&)> visit);
  Stepper(const Stepper&) = delete;
  ~Stepper();

  // For visit(). Ends the steps, and does what the module does to an evicted client: until its next
  // request, each page of the pool is one and the same scratch page, which holds `garbage`.
  void cut_off(const std::array<char, kPageBytes>& garbage);

 private:
  enum class State { kStepping, kPaused, kCutOff, kOver };

  static void on_fault(int number, siginfo_t* fault, void* context);
  void take_step(Step::Kind kind);
  void on_request(bool is_answered);
  void protect_all(int protection);
  void show(std::byte* page, int protection);
  void bring_back();

  World& world_;
  const std::span<std::byte> pool_ = world_.memory.bytes();
  const std::function<void(const Step&)> visit_;
  State state_ = State::kStepping;
  std::deque<std::pair<std::byte*, int>> shown_;  // pages, and their protection
  uint32_t page_ = 0;
  uintptr_t instruction_ = 0;
  struct sigaction former_ {};
  arckfs_internal::Descriptor scratch_;
  arckfs_internal::Mapping aside_;  // holds the pool while the caller is cut off
};

}  // namespace arckfs_test
