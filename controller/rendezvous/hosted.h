// How the clients of a hosted pool and its verifier find each other.
//
// They share a control file in /dev/shm. Who is alive is told by open-file-description locks on the
// pool's own file, which the kernel drops with the last descriptor or mapping, and which mean the
// same in every namespace.
#pragma once

#include <fcntl.h>

#include <string>

#include "controller/abi/sharing.h"
#include "corestate/futex.h"
#include "corestate/mapping.h"
#include "corestate/superblock.h"

namespace arckfs_internal::hosted {

// Bytes of the pool's file.
inline constexpr off_t kVerifierLock = 0;  // exclusive: the verifier, or fsck or mkfs
inline constexpr off_t kGateLock = 1;      // shared by clients; exclusive to keep them out
inline constexpr off_t kReadyLock = 2;     // the verifier, once the control file can be used
inline constexpr off_t kClientLocks = 16;  // one for each client
// From here, two for each control file that the pool could have, in whichever /dev/shm.
inline constexpr off_t kControlLocks = off_t{1} << 32;
inline constexpr off_t kControlLockBytes = off_t{1} << 60;

// The verifier locks the first of a control file's two bytes, and its clients share the second.
struct ControlLocks {
  static Result<ControlLocks> of(const Descriptor& control);
  bool others_are_held(const Descriptor& pool) const;

  off_t verifier;
  off_t clients;
};

// The inode of this process's pid namespace, or zero if /proc does not say.
uint32_t own_pid_space();

bool try_lock(int fd, short type, off_t byte);
// By another open file description. An error counts as locked, so that nobody is taken for dead.
bool is_locked(int fd, off_t byte, off_t count = 1);

// A change to any of these needs a new ARCKFS_ABI_VERSION.
struct Mailbox {
  alignas(64) uint64_t posted;  // requests so far
  int32_t processor;            // the asker's
  arckfs_request request;
  alignas(64) uint32_t answered;  // the low half of `posted`, once there is a reply
  uint32_t sleeping;
  arckfs_reply reply;
};

// Each line that crosses between processors costs, and the commonest messages are short.
inline size_t request_bytes(uint32_t op) {
  return op <= ARCKFS_OP_GRANT  ? offsetof(arckfs_request, lease) + sizeof(arckfs_lease_request)
         : op == ARCKFS_OP_LOCK ? offsetof(arckfs_request, lock) + sizeof(arckfs_lock_request)
                                : sizeof(arckfs_request);
}
inline size_t reply_bytes(uint32_t op) {
  return op < ARCKFS_OP_GRANT   ? offsetof(arckfs_reply, lease) + sizeof(arckfs_lease_reply)
         : op == ARCKFS_OP_LOCK ? offsetof(arckfs_reply, lock) + sizeof(arckfs_lock_record)
                                : sizeof(arckfs_reply);
}

inline constexpr uint32_t kMaxGroups = 65536;

// One client's part of the control file. It is all zeros when the client claims it.
struct alignas(ARCKFS_PAGE_BYTES) Area {
  uint64_t pending[ARCKFS_MAX_WORKERS / 64];
  uint32_t uid;
  uint32_t gid;
  uint32_t pid;
  uint32_t pid_space;
  uint32_t group_count;
  alignas(128) arckfs_control control;
  Mailbox mailboxes[ARCKFS_MAX_WORKERS];
  uint32_t groups[kMaxGroups];
};

enum class Farewell : uint32_t {
  kNone,
  kIfUnused,
  kIfOnDemand,  // another verifier will take its clients over
};

struct alignas(ARCKFS_PAGE_BYTES) Header {
  uint32_t abi;  // stored last when the file is made
  Persistence persistence;
  uint32_t emulated;
  uint32_t synchronous;
  std::array<int32_t, ARCKFS_MAX_REGIONS> nodes;
  uint32_t daemon_pid;
  uint32_t daemon_pid_space;
  uint32_t storage_error;         // an errno, once any process has failed to write to the pool
  Farewell stop;                  // set to ask the verifier to leave; it clears this if it cannot
  alignas(64) uint32_t sleeping;  // whoever clears this wakes the verifier
  int32_t processor;              // the verifier's. Neither side spins for one that shares its own
  alignas(64) uint64_t pending[ARCKFS_MAX_CLIENTS / 64];
  // Set by a client that holds the slot's lock; cleared by the verifier when it has buried it.
  uint8_t claimed[ARCKFS_MAX_CLIENTS];
  alignas(128) arckfs_sharing sharing;
  alignas(ARCKFS_PAGE_BYTES) arckfs_group groups[ARCKFS_GROUP_NUMBERS];

  void ring() {
    if (__atomic_load_n(&sleeping, __ATOMIC_SEQ_CST) != 0 &&
        __atomic_exchange_n(&sleeping, 0, __ATOMIC_SEQ_CST) != 0) {
      wake(sleeping);
    }
  }
};

constexpr off_t area_offset(uint32_t client) { return sizeof(Header) + client * sizeof(Area); }
inline constexpr size_t kControlBytes = area_offset(ARCKFS_MAX_CLIENTS);
// What must be backed before anyone uses the header.
inline constexpr size_t kHeaderBytes = offsetof(Header, sharing) + offsetof(arckfs_sharing, shares);

struct PoolFile {
  static Result<PoolFile> open(const std::string& path);

  std::string control_path() const;
  // Refuses one that somebody without access to the pool could have made, or could write.
  Result<Descriptor> open_control(int flags = O_RDWR) const;

  std::string path;
  Descriptor fd;
  struct stat info;
  std::unique_ptr<arckfs_superblock> superblock;
};

}  // namespace arckfs_internal::hosted
