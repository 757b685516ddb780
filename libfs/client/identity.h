// The user that a client is to its controller, and changing to another.
#pragma once

#include <atomic>

#include "libfs/base/request_mutex.h"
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
  bool is_changing() const { return bars_.load() != 0; }
  // Keeps changes from starting in the same way, for a process that is about to stop. These two
  // take no lock, and pauses may overlap.
  void pause() { bars_ += kPause; }
  void resume();
  // Waits for the end of any pause or change of user. EIO if such a change has failed.
  Outcome await_change(Call& call);

  // Tells the controller who the client is, and takes up the locks of its trust group.
  Outcome identify(Call& call, const Credentials& who);
  // Has the controller settle what was done as the old user, and goes on as the new one.
  Outcome change(Call& call, std::unique_ptr<Credentials> fresh);
  // Waits for another thread's change of user, and keeps off the next.
  [[gnu::noinline]] std::unique_lock<RequestMutex> lock(Call& call);

  std::atomic<uint32_t> serial = 0;  // the client's number among all that the pool has ever had

 private:
  enum : uint32_t { kNewUser = 1, kPause = 2 };

  bool has_new_user() const { return (bars_ & kNewUser) != 0; }

  const uint64_t group_key_;
  std::atomic<const Credentials*> credentials_;
  std::atomic<uint32_t> bars_ = 0;  // kNewUser while that is changing, plus kPause for each pause
  RequestMutex mutex_;
};

}  // namespace arckfs_internal::libfs
