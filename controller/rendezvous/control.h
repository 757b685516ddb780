// The memory that a hosted pool's verifier shares with its clients: a header, and then a place for
// each client. A change to any of it needs a new ARCKFS_ABI_VERSION.
#pragma once

#include <array>

#include "controller/abi/sharing.h"
#include "controller/rendezvous/client_sets.h"
#include "controller/rendezvous/pulse.h"
#include "corestate/base/futex.h"
#include "corestate/medium/persistence.h"

namespace arckfs_internal::hosted {

struct Mailbox {
  alignas(64) uint64_t posted;  // requests so far
  int32_t processor;            // the asker's
  uint32_t withdrawn;           // the low half of `posted`, to have -EINTR if the request must wait
  arckfs_request request;
  alignas(64) uint32_t answered;  // the low half of `posted`, once there is a reply
  uint32_t sleeping;
  arckfs_reply reply;
  // The low half of `posted`, while the verifier may be carrying the request out. It stores this,
  // makes a full fence, and only then looks at `withdrawn`.
  alignas(64) uint32_t in_hand;
};

inline constexpr uint32_t kMaxGroups = 65536;

// One client's part of the control file. It is all zeros when the client claims it.
struct alignas(ARCKFS_PAGE_BYTES) Area {
  uint64_t pending[ARCKFS_MAX_WORKERS / 64];
  uint32_t uid;
  uint32_t gid;
  uint32_t pid;
  uint32_t pid_space;
  uint32_t group_count;
  uint32_t true_uid;
  uint32_t nudges;  // enum arckfs_nudge
  alignas(128) arckfs_control control;
  Mailbox mailboxes[ARCKFS_MAX_WORKERS];
  uint32_t groups[kMaxGroups];
};

enum class Farewell : uint32_t {
  kNone,
  kIfUnused,
  kIfOnDemand,  // another verifier will take its clients over
};

inline constexpr uint32_t kMostLifeFiles = 64;

// Which files hold the locks of lives.h. It changes only while there is no client.
struct LifeTable {
  uint64_t count;
  uint64_t device;
  std::array<uint64_t, kMostLifeFiles> inodes;
};

struct alignas(ARCKFS_PAGE_BYTES) Header {
  uint32_t abi;     // stored last when the file is made
  uint32_t places;  // for clients: as many as the limits of the verifier that made the file allowed
  uint32_t is_held_down;  // nonzero if those limits allowed fewer than the pool has records
  Persistence persistence;
  uint32_t emulated;
  uint32_t synchronous;
  std::array<int32_t, ARCKFS_MAX_REGIONS> nodes;
  uint32_t daemon_pid;
  uint32_t daemon_pid_space;
  Pulse pulse;
  uint32_t storage_error;         // an errno, once any process has failed to write to the pool
  Farewell stop;                  // set to ask the verifier to leave; it clears this if it cannot
  alignas(64) uint32_t sleeping;  // whoever clears this wakes the verifier
  int32_t processor;              // the verifier's. Neither side spins for one that shares its own
  int64_t rung_ns;                // when it was last woken
  alignas(64) uint64_t keepers_made;  // see keepers.h
  uint64_t keepers_closed;            // at least so many of them
  LifeTable lives;
  PendingClients pending;
  ClaimedPlaces claimed;
  alignas(128) arckfs_sharing sharing;

  void ring() {
    if (__atomic_load_n(&sleeping, __ATOMIC_SEQ_CST) != 0 &&
        __atomic_exchange_n(&sleeping, 0, __ATOMIC_SEQ_CST) != 0) {
      store_once(rung_ns, now_ns(CLOCK_MONOTONIC));
      wake(sleeping);
    }
  }
};

// Place N holds the area of client N and, unrelated to it, the locks of trust group N. So the file
// need only be as long as the number of clients demands.
struct ControlPlace {
  Area area;
  alignas(ARCKFS_PAGE_BYTES) arckfs_group group;
};

constexpr off_t area_offset(uint32_t client) {
  return sizeof(Header) + client * sizeof(ControlPlace);
}
constexpr off_t group_offset(uint32_t group) {
  return area_offset(group) + offsetof(ControlPlace, group);
}
constexpr off_t control_bytes(uint32_t places) {
  return area_offset(places + ARCKFS_GROUP_NUMBERS - ARCKFS_MAX_CLIENTS);
}
// What must be backed before anyone uses the header.
inline constexpr size_t kHeaderBytes = offsetof(Header, sharing) + offsetof(arckfs_sharing, shares);

}  // namespace arckfs_internal::hosted
