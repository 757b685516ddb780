// Maps a pool for whoever has its kVerifierLock.
#pragma once

#include "controller/hosted/rendezvous.h"
#include "corestate/storage.h"

namespace arckfs_internal {

// Reads the superblock afresh, since the pool may have grown before the lock was taken. It locks
// the other devices too, unless `lock` is false because the module has them.
Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock = true);

// The same for a tool, which first stops the pool. Clients and verifiers stay out while it is open.
Result<Storage> open_out_of_service(const std::string& path);

}  // namespace arckfs_internal
