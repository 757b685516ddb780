// The process's one attachment, made when the pool is first used. Callers are inside a Section.
#pragma once

#include <atomic>

#include "controller/abi/admission.h"
#include "frontends/intercept/base/hook.h"
#include "frontends/intercept/base/lock.h"

namespace arckfs_internal::preload {

// The pool cannot be attached, but the mount is up. To a handler this is kAgain: when its call is
// dispatched afresh, the path is the host's.
inline constexpr int kUseMount = kPassFork - 1;

class Pool {
 public:
  // Returns 0, kUseMount or a negative errno. The first failure is explained on standard error.
  int attach(arckfs_client_standing standing = ARCKFS_UNDER_RUN) {
    return fs() != nullptr ? 0 : attach_slowly(standing);
  }
  // Attaches, and opens the root directory. That takes a request, which a program that keeps to the
  // files and the directory that it inherited can do without.
  int open_root() { return root() != nullptr ? 0 : open_root_slowly(); }

  // Whether paths in the pool are left to the kernel, since this process could not attach and the
  // mount is up. Needs no Section.
  [[nodiscard]] bool leaves_paths_to_mount() const {
    return shut_out_.load(std::memory_order_relaxed) != 0 && is_shut_out_beside_mount();
  }
  // For the child of a fork that could not pass the attachment on, and which will use the mount.
  void abandon(std::string_view cause);

  // After EIO: if a fork could not pass the pool's files on to this process, says why, once. Needs
  // no Section.
  [[gnu::cold]] void explain_loss();

  // For a fork or a spawn that this limit has stopped. Names it, once, and returns -EAGAIN.
  [[gnu::cold]] int refuse_child(std::string_view limit);

  // Null until attached.
  [[nodiscard]] arckfs* fs() const { return fs_.load(std::memory_order_acquire); }
  // Null until open_root() has succeeded.
  [[nodiscard]] arckfs_file* root() const { return root_.load(std::memory_order_acquire); }
  // The st_dev of the mount that the pool had when it was attached, or zero.
  [[nodiscard]] dev_t mount_device() const { return mount_device_; }

  // Keeps other threads from attaching. Taken before any other lock.
  Lock& attach_lock() ABSL_LOCK_RETURNED(attach_lock_) { return attach_lock_; }

 private:
  int attach_slowly(arckfs_client_standing standing);
  int open_root_slowly();
  int fail_to_attach(int error, std::string_view cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(attach_lock_);
  [[nodiscard, gnu::cold]] bool is_shut_out_beside_mount() const;

  std::atomic<arckfs*> fs_{nullptr};
  std::atomic<arckfs_file*> root_{nullptr};
  dev_t mount_device_ = 0;
  std::atomic<long> shut_out_{0};  // The process that could not attach. Its children try afresh.
  Lock attach_lock_;
  bool complained_ ABSL_GUARDED_BY(attach_lock_) = false;
  std::atomic<bool> explained_loss_{false};
  std::atomic<bool> explained_refusal_{false};
};

inline constinit Pool pool;

// Whether `arckfs mount` has the same pool at the same directory. Asks the kernel each time, since
// a mount may come and go. Needs no Section.
bool is_mounted();
// The st_dev of whatever the host has at that directory.
dev_t device_of_mount();

// Tells `arckfs run --report` that this program is not served directly.
void report_unattached(std::string_view outcome, std::string_view cause);

}  // namespace arckfs_internal::preload
