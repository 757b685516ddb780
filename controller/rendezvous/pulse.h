// A word that shows whether a hosted pool's verifier is alive, to a client that only loads it.
//
// It is a robust futex. When the thread that it names ends, however that happens, the kernel clears
// the name and wakes one of those who sleep on the word.
#pragma once

#include "corestate/base/futex.h"

namespace arckfs_internal::hosted {

struct Pulse {
  static bool is_on(uint32_t word) { return (word & FUTEX_TID_MASK) != 0; }
  bool is_on() const { return is_on(__atomic_load_n(&word, __ATOMIC_ACQUIRE)); }
  void wake_a_watcher() { syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

  uint32_t word;
};

// Has the word name the calling thread, until this is destroyed. The thread must use no
// robust mutex. The list that the kernel follows is here, where no client can write.
class ShownPulse {
 public:
  explicit ShownPulse(Pulse& pulse) : pulse_(pulse) {
    head_ = {{&entry_},
             reinterpret_cast<char*>(&pulse.word) - reinterpret_cast<char*>(&entry_),
             nullptr};
    // Where the kernel refuses, the word stays off, and clients look at the pool's locks instead.
    const bool is_listed = syscall(SYS_set_robust_list, &head_, sizeof head_) == 0;
    __atomic_store_n(&pulse.word, is_listed ? gettid() | FUTEX_WAITERS : 0, __ATOMIC_SEQ_CST);
  }
  ShownPulse(const ShownPulse&) = delete;
  ~ShownPulse() {
    __atomic_store_n(&pulse_.word, 0, __ATOMIC_SEQ_CST);
    pulse_.wake_a_watcher();
    syscall(SYS_set_robust_list, nullptr, sizeof head_);
  }

 private:
  Pulse& pulse_;
  robust_list_head head_{};
  robust_list entry_{&head_.list};
};

}  // namespace arckfs_internal::hosted
