// The umask of a vfork child, which libarckfs would take to be its parent's.
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// Lives inside a Section, around a call that may make a file.
class ChildMask {
 public:
  ChildMask() {
    if (this_thread.borrower == nullptr) [[likely]] {
      return;
    }
    libfs::thread_umask = kernel(SYS_umask, ACCESSPERMS);
    kernel(SYS_umask, *libfs::thread_umask);
  }
  ChildMask(const ChildMask&) = delete;
  ~ChildMask() { libfs::thread_umask.reset(); }
};

}  // namespace arckfs_internal::preload
