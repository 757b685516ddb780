// Gets a call the pages that it lacks. An attempt may make no request while it is announced, so it
// only notes what it lacked, and the pages are fetched before the next.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "libfs/base/request_mutex.h"
#include "libfs/client/lease.h"

namespace arckfs_internal::libfs {

class Call;

// What a client owes the pool.
struct SpaceDebts {
  // Pages that it has freed, but that a checkpoint keeps until their set is settled.
  std::atomic<uint64_t> unsettled_frees = 0;
  // The latest grant that has drawn on the reserve. No file may grow until it is surrendered.
  std::atomic<Serial> reserve_user{};
  // Held by a call that has met ENOSPC, so that other threads do not take what it frees.
  RequestMutex scarcity;
};

class Shortage {
 public:
  void note(arckfs_grant_purpose purpose, size_t pages) {
    purpose_ = purpose;
    pages_ = std::min<size_t>(pages, UINT32_MAX);
  }
  // The call can do without the pages just noted, so nobody is to lose any for them. False if the
  // pool has been found to have none to spare, and then none is fetched.
  bool make_optional() {
    if (has_none_to_spare_) pages_ = 0;
    is_optional_ = pages_ != 0;
    return !has_none_to_spare_;
  }
  // A call asks for striped pages once, and then makes do with any. False if it has asked already.
  bool note_stripes(size_t pages) {
    if (std::exchange(asked_for_stripes_, true)) return false;
    stripes_ = std::min<size_t>(pages, UINT32_MAX);
    return true;
  }
  // Fetches what has been noted.
  Outcome relieve(Call& call);
  // For ENOSPC, which the controller gives once it has taken back what it can from other clients.
  // This client gives up its own unused pages, and the result is kRetry; but not for ever.
  Outcome make_room(Call& call);

 private:
  Outcome fetch(Call& call, uint32_t need, bool is_optional);
  void fetch_stripes(Call& call, uint32_t need);

  uint32_t pages_ = 0;
  uint32_t stripes_ = 0;
  uint8_t purpose_ = 0;
  uint8_t surrenders_ = 0;
  bool asked_for_stripes_ = false;
  bool is_optional_ = false;
  bool has_none_to_spare_ = false;
  std::unique_lock<RequestMutex> scarcity_;
};

}  // namespace arckfs_internal::libfs
