// The preload's mutex. Unlike libc's it needs no thread identity, so a fork child may release it.
// It is held only inside a Section, so a signal handler never waits for its own thread.
#pragma once

#include "corestate/base/mutex.h"
#include "frontends/intercept/base/system.h"
#include "libfs/internal.h"

namespace arckfs_internal::preload {

class ABSL_LOCKABLE Lock : libfs::SleepingLock<arckfs_preload_kernel> {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (!libfs::single_threaded()) take();
  }

  // Stores only if the lock is held: a store could cost a process that has just forked a page
  // fault.
  void unlock() ABSL_UNLOCK_FUNCTION() {
    if (is_held()) release();
  }

  void unlock_after_fork(bool in_child) ABSL_UNLOCK_FUNCTION() {
    if (in_child) forget_sleepers();
    unlock();
  }
};

}  // namespace arckfs_internal::preload
