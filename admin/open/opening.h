// Maps a pool for whoever has its kVerifierLock.
#pragma once

#include "controller/rendezvous/hosted.h"
#include "corestate/device/storage.h"

namespace arckfs_internal {

// Reads the superblock afresh, since the pool may have grown before the lock was taken. It locks
// the other devices too, unless `lock` is false because the module has them.
//
// It allocates what the files lack, retires what poison it can, checks a copy that was made in use,
// marks the pool as in use, and refuses one that needs a repair.
Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock = true);

// The same for a tool, which first stops the pool. Clients and verifiers stay out while it is open.
Result<Storage> open_out_of_service(const std::string& path);
// For fsck, which sees to the rest itself. No page has been touched.
Result<Storage> map_out_of_service(const std::string& path);

// For a verifier on its way out: marks the pool as stopped, unless somebody else has it.
Status close_storage(const Storage& storage);

// Reports a rollback to syslog(), and then calls flush_log, if the daemon has set that.
void log_rollback(const Pool& pool, const arckfs_geometry& geometry,
                  const arckfs_rollback_record& rollback);
inline void (*flush_log)() = nullptr;

}  // namespace arckfs_internal
