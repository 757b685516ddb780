// The rights of the thread that is making a call, where they are finer than the controller knows:
// its own ids and capabilities, and its user namespace.
#pragma once

#include "libfs/client/identity.h"
#include "libfs/client/node.h"

namespace arckfs_internal::libfs {

class Caller {
 public:
  explicit Caller(const Identity& identity) : identity_(identity) {}

  const Credentials& credentials() const { return identity_.credentials(); }
  // Whom permissions are checked for, and new files made as.
  const arckfs_credentials& who() const {
    if (acting != nullptr) return *acting;
    const Credentials& all = credentials();
    if (all.per_thread) [[unlikely]] {
      judged_by_thread_ = true;
    }
    return all.of_this_thread();
  }
  // What the file's mode lets the caller do, as ARCKFS_MAY_* bits.
  uint32_t allowed(const Node& node) const {
    return arckfs_allowed(&who(), node.mode, node.uid, node.gid);
  }

  // Whether the verifier will judge a change by the same user as who() has. If not, the attempt
  // must give kRetry, and conclude() makes it so or refuses the call.
  bool is_known_to_verifier() { return !judged_by_thread_ || thread_is_known(); }
  // Whether a user namespace that had no maps has got them. If so, the attempt must give kRetry.
  bool maps_have_come() { return credentials().awaits_maps() && look_for_maps(); }
  // The controller has found that the process is another user now.
  void note_new_user() { user_changed_ = true; }
  // After an attempt that did not succeed. Changes the client's user, if that is what the next
  // attempt needs, and returns the attempt's outcome or a better one.
  Outcome conclude(Call& call, Outcome outcome);

  const arckfs_credentials* acting = nullptr;  // in place of the client's own user

 private:
  [[gnu::noinline]] bool thread_is_known();
  [[gnu::noinline]] bool look_for_maps();

  const Identity& identity_;
  bool user_changed_ = false;
  mutable bool judged_by_thread_ = false;  // who() gave rights that other threads may not have
  bool ids_refused_ = false;               // the controller cannot be told this thread's ids
  uint8_t changes_of_user_ = 0;
};

}  // namespace arckfs_internal::libfs
