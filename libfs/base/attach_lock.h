// The lock over what all of a process's attachments share.
#pragma once

#include "corestate/base/mutex.h"

namespace arckfs_internal::libfs {

// Held across a fork, and while a descriptor that a child must not inherit is open. Its holder may
// take it again, even in the child, which a recursive mutex does not allow.
class AttachLock {
 public:
  AttachLock() { lock(); }
  AttachLock(const AttachLock&) = delete;
  ~AttachLock() { unlock(); }

  static void lock() {
    if (depth_++ == 0) mutex_.lock();
  }
  static void unlock() {
    if (--depth_ == 0) mutex_.unlock();
  }

 private:
  static inline constinit std::mutex mutex_;
  static inline constinit thread_local int depth_ [[gnu::tls_model("initial-exec")]] = 0;
};

}  // namespace arckfs_internal::libfs
