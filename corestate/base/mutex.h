// Locks that Clang's thread-safety analysis can follow.
#pragma once

#include <absl/base/thread_annotations.h>

#include <mutex>

namespace arckfs_internal::inline corestate {

class ABSL_LOCKABLE Mutex : std::mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex::lock(); }
  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return mutex::try_lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex::unlock(); }
};

// As std::lock_guard, which the analysis cannot see into.
template <typename Lock>
class ABSL_SCOPED_LOCKABLE Guard {
 public:
  explicit Guard(Lock& lock) ABSL_EXCLUSIVE_LOCK_FUNCTION(lock) : guard_(lock) {}
  ~Guard() ABSL_UNLOCK_FUNCTION() {}

 private:
  const std::lock_guard<Lock> guard_;
};

}  // namespace arckfs_internal::inline corestate
