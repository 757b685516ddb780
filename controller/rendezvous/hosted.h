// How the clients of a hosted pool and its verifier find each other.
//
// They share a control file in /dev/shm. Who is there is told by open-file-description locks,
// which the kernel drops with the last descriptor or mapping, and which mean the same in every
// namespace. Those on the pool's own file say that it has clients, and those of lives.h say which.
//
// Beside the control file is the keepers' file, which is empty. A keeper is a read-only descriptor
// of it, with a shared lock on byte N for each share N that it keeps. Keepers reach processes that
// may not use the pool: those find nothing to read, and cannot take an exclusive lock.
#pragma once

#include <fcntl.h>

#include <string>

#include "controller/rendezvous/control.h"
#include "corestate/base/mapping.h"
#include "corestate/device/superblock.h"

namespace arckfs_internal::hosted {

// Bytes of the pool's file.
inline constexpr off_t kVerifierLock = 0;   // exclusive: the verifier, or fsck or mkfs
inline constexpr off_t kGateLock = 1;       // shared by clients; exclusive to keep them out
inline constexpr off_t kReadyLock = 2;      // the verifier, once the control file can be used
inline constexpr off_t kCustodianLock = 3;  // see custodian.h
inline constexpr off_t kClientLock = 16;    // shared by clients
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

bool try_lock(int fd, short type, off_t byte, off_t count = 1);
// By another open file description. An error counts as locked, so that nobody is taken for dead.
bool is_locked(int fd, off_t byte, off_t count = 1);
struct LockedBytes {
  bool contains(off_t byte) const { return byte >= first && byte - first < count; }

  off_t first = 0;
  off_t count = 0;
};
// The same for one byte, but gives the extent of a lock that covers it; or nothing.
LockedBytes find_lock(int fd, off_t byte);
// Of a pool's own file. Each client of ArckFS 1.0 locks a byte of its own from kClientLock on.
inline bool has_clients(int pool) { return is_locked(pool, kClientLock, ARCKFS_MAX_CLIENTS); }

// Takes the locks by which an open file of the pool stands for clients of one control file.
bool lock_as_client(const Descriptor& pool, const ControlLocks& locks);

// Tells a pool from every other, a copy included, wherever its file has gone.
struct PoolIdentity {
  bool operator==(const PoolIdentity&) const = default;
  std::string control_path() const;
  std::string keepers_path() const { return control_path() + ".keepers"; }
  std::string lives_path() const;

  uint64_t device;
  uint64_t inode;
  std::array<uint8_t, sizeof(arckfs_superblock::uuid)> uuid;
};

// Whether nobody without access to the pool could have made that file in /dev/shm, or could write
// it.
bool only_for_users_of(const struct stat& shared, const struct stat& pool);

inline constexpr const char* kTruncatedControl =
    "the verifier's shared memory in /dev/shm has been truncated; end the pool's programs";
inline constexpr const char* kDamagedControl = "the verifier's shared memory is damaged";

// How many places a control file has. Fails if it is truncated, unfinished or of another version.
Result<uint32_t> places_in(const Descriptor& control);

struct PoolFile {
  static Result<PoolFile> open(const std::string& path);
  static Result<PoolFile> of(const std::string& path, Descriptor fd);

  PoolIdentity identity() const;
  std::string control_path() const { return identity().control_path(); }
  // Each refuses a file that is not only_for_users_of() the pool. ENOENT if there is none.
  Result<Descriptor> open_control() const;
  Result<Descriptor> open_keepers() const;  // only for reading
  // Removes both files, the life files, and the custodian's socket.
  void remove_shared_files() const;
  void remove_life_files() const;

  std::string path;
  Descriptor fd;
  struct stat info;
  std::unique_ptr<arckfs_superblock> superblock;
};

}  // namespace arckfs_internal::hosted
