// The process's one attachment, made when the pool is first used. Callers are inside a Section.
#pragma once

#include <atomic>

#include "frontends/intercept/base/lock.h"

namespace arckfs_internal::preload {

class Pool {
 public:
  // Returns 0 or a negative errno. The first failure is explained on standard error.
  int attach() { return fs() != nullptr ? 0 : attach_slowly(); }

  // After EIO: if a fork could not pass the pool's files on to this process, says why, once. Needs
  // no Section.
  [[gnu::cold]] void explain_loss();

  // Null until attached.
  [[nodiscard]] arckfs* fs() const { return fs_.load(std::memory_order_acquire); }
  [[nodiscard]] arckfs_file* root() const { return root_; }
  // The st_dev of the mount that the pool had when it was attached, or zero.
  [[nodiscard]] dev_t mount_device() const { return mount_device_; }

  // Keeps other threads from attaching. Taken before any other lock.
  Lock& attach_lock() ABSL_LOCK_RETURNED(attach_lock_) { return attach_lock_; }

 private:
  int attach_slowly();

  std::atomic<arckfs*> fs_{nullptr};
  arckfs_file* root_ = nullptr;
  dev_t mount_device_ = 0;
  Lock attach_lock_;
  bool complained_ ABSL_GUARDED_BY(attach_lock_) = false;
  std::atomic<bool> explained_loss_{false};
};

inline constinit Pool pool;

// Whether `arckfs mount` has the same pool at the same directory. Asks the kernel each time, since
// a mount may come and go. Needs no Section.
bool is_mounted();

}  // namespace arckfs_internal::preload
