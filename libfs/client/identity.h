// The user that a client is to its controller, and changing to another.
#pragma once

#include <atomic>

#include "corestate/base/mutex.h"
#include "libfs/base/outcome.h"
#include "libfs/channel/credentials.h"

namespace arckfs_internal::libfs {

class Call;

class Identity {
 public:
  Identity(std::unique_ptr<Credentials> credentials, uint64_t group_key)
      : group_key_(group_key), credentials_(credentials.release()) {}
  ~Identity() { delete credentials_.load(); }

  // They last until the call ends.
  const Credentials& credentials() const { return *credentials_.load(std::memory_order_acquire); }
  // While this is so, no change to the pool may start.
  bool is_changing() const { return changing_.load(); }

  // Tells the controller who the client is, and takes up the locks of its trust group.
  Outcome identify(Call& call, const Credentials& who);
  // Has the controller settle what was done as the old user, and goes on as the new one.
  Outcome change(Call& call, std::unique_ptr<Credentials> fresh);
  // Waits for another thread's change of user, and keeps off the next.
  [[gnu::noinline]] std::unique_lock<Mutex> lock(Call& call);

  std::atomic<uint32_t> serial = 0;  // the client's number among all that the pool has ever had

 private:
  const uint64_t group_key_;
  std::atomic<const Credentials*> credentials_;
  std::atomic<bool> changing_ = false;
  Mutex mutex_;
};

}  // namespace arckfs_internal::libfs
