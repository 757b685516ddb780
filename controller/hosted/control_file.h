// Makes a pool's control file, keepers' file and life files, or takes over those that a dead
// verifier left.
#pragma once

#include "controller/abi/admission.h"
#include "controller/rendezvous/lives.h"

namespace arckfs_internal::hosted {

struct ControlFile {
  // The caller holds kVerifierLock. A new file's header is all zeros.
  static Result<ControlFile> open(const PoolFile& pool);

  Descriptor fd;
  Descriptor keepers;
  Lives lives;
  uint32_t places;
  bool is_new;
  bool has_clients;
};

// Gives a file or directory in /dev/shm to those who can write the pool. `file` may be open with
// O_PATH.
bool open_to_users_of(const Descriptor& file, const struct stat& pool);

}  // namespace arckfs_internal::hosted
