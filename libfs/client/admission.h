// Keeps threads that sleep in requests from taking all of a client's workers.
//
// Each request that may sleep has a subject: a file, or a range to lock. Once many are in progress,
// only the first on each subject is let in. The others wait outside, with no worker, for it to end.
#pragma once

#include <array>

#include "controller/abi/control.h"
#include "libfs/base/wait.h"

namespace arckfs_internal::libfs {

class Admission {
 public:
  // Up to `few` requests are let in whatever their subjects, and `most` in all.
  Admission(uint32_t few, uint32_t most) : few_(few), most_(most) {}

  // False if there is no room. A subject is not zero.
  bool enter(uint32_t worker, uint64_t subject);
  // `serves_all` says that what the request brought may be all that the others on its subject need.
  void leave(uint32_t worker, bool serves_all);
  // Sleeps until there may be room. It also returns now and then, since the caller may have ceased
  // to need any; the more threads are outside, the more seldom. 0 or -EINTR.
  int await_room(uint64_t subject, Wait& wait);

 private:
  // The threads outside, on subjects with one hash. The kernel keeps them in order.
  struct Queue {
    void wake(bool all);

    uint32_t turns = 0;
    std::atomic<uint32_t> count = 0;
    std::atomic<uint64_t> subject = 0;  // that of all of them; or zero, if they differ
  };

  bool is_inside(uint64_t subject) const;
  bool has_room(uint64_t subject, uint32_t inside) const;
  Queue& queue_of(uint64_t subject) { return queues_[subject * 0x9e3779b97f4a7c15 >> 59]; }

  const uint32_t few_;
  const uint32_t most_;
  std::atomic<uint32_t> inside_ = 0;
  std::atomic<uint32_t> outside_ = 0;
  std::array<Queue, 32> queues_;
  std::array<std::atomic<uint64_t>, ARCKFS_MAX_WORKERS> subjects_{};  // by worker
};

}  // namespace arckfs_internal::libfs
