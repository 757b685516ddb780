// Locks and maps a pool's devices, and touches none of its pages.
#pragma once

#include "controller/rendezvous/hosted.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// Takes a device's kVerifierLock, waiting up to a second for it.
bool lock_device(const DeviceFile& device);

// Maps a pool for whoever has its first device's kVerifierLock. It reads the superblock afresh,
// since the pool may have grown before the lock was taken. It locks the other devices too, unless
// `lock` is false because the module has them.
Result<Storage> map_storage(const hosted::PoolFile& pool, bool lock);

// The same for a tool, which first stops the pool. Clients and verifiers stay out while it is
// mapped.
Result<Storage> map_out_of_service(const std::string& path);

}  // namespace arckfs_internal::admin
