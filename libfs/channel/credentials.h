// The user that a client acts as. Its ids are the pool's, which differ from those that the process
// sees if it is in a user namespace.
#pragma once

#include <memory>
#include <vector>

#include "controller/abi/permission.h"
#include "controller/rendezvous/user_namespace.h"

namespace arckfs_internal::libfs {

// The ids that permissions go by. An id that is unknown is ARCKFS_NO_ID.
struct Rights {
  arckfs_credentials effective{};  // with the file-system ids
  arckfs_credentials real{};       // for access()
  uint32_t effective_uid = 0;
  uint32_t effective_gid = 0;
};

// The inherited Rights are those of the thread that read them. They hold for every thread unless
// `per_thread` is set.
struct Credentials : Rights {
  // Read from the calling thread.
  static std::unique_ptr<Credentials> of_process();
  // Says that the calling thread is about to change its ids, groups or capabilities, and no other
  // thread's.
  static void expect_threads_to_differ();
  // Finds out from /proc whether the process's threads have different rights, where nobody says so
  // beforehand. If /proc does not tell, takes `assume_they_differ` for the answer.
  static void compare_threads(bool assume_they_differ);
  // Set by the preload, which calls expect_threads_to_differ(), and so needs no comparing.
  static inline bool sees_every_change = false;

  // Gives up what that controller would take for forgery. The kernel module goes by the effective
  // ids, and gives privilege to user 0 alone.
  void fit_to(std::string_view controller);

  const Rights& rights_of_this_thread() const { return per_thread ? read_this_thread() : *this; }
  const arckfs_credentials& of_this_thread() const { return rights_of_this_thread().effective; }
  // What the controller is told. It knows nothing of capabilities or threads, so a privileged
  // client is user 0 to it, and applies the finer rules itself.
  arckfs_credentials introduced() const {
    return {privileged ? 0 : effective_uid,
            effective_gid,
            effective.group_count,
            effective.groups,
            0,
            nullptr,
            effective_uid};
  }
  // Whether leases that were granted to `other` may be used as they are.
  bool introduced_as(const Credentials& other) const;
  bool same_as(const Credentials& other) const;
  // Whether access() must judge by `real`.
  bool is_set_id() const;
  bool awaits_maps() const { return space != nullptr && space->awaits_maps(); }
  // Why the process cannot use a pool, or null.
  const std::string* refusal() const {
    return space != nullptr && !space->refusal.empty() ? &space->refusal : nullptr;
  }

  bool per_thread = false;
  // Set for user 0. In a hosted pool, also if it has a capability over files or is `per_thread`.
  bool privileged = false;
  bool under_module = false;
  const controller::UserNamespace* space = nullptr;  // null in the first
  uint64_t serial = 0;                               // no two in a process have the same
  std::vector<uint32_t> groups;

 private:
  [[gnu::noinline]] const Rights& read_this_thread() const;
};

// A process keeps its ids when it enters a user namespace, but cannot see those that are not
// mapped. These are the user, the group and the first supplementary groups that of_process() last
// saw.
std::vector<uint32_t> last_known_ids();
void set_last_known_ids(const std::vector<uint32_t>& ids);

}  // namespace arckfs_internal::libfs
