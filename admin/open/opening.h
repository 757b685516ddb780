// Opens a pool for use, and closes it again.
#pragma once

#include "admin/storage/map_storage.h"

namespace arckfs_internal::admin {

// As map_storage(). It then allocates what the files lack, marks as bad what poisoned pages it can,
// checks a copy that was made in use, marks the pool as in use, and refuses one that needs a
// repair.
Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock = true);

// The same, after map_out_of_service().
Result<Storage> open_out_of_service(const std::string& path);

// For a verifier on its way out: marks the pool as stopped, unless somebody else has it.
Status close_storage(const Storage& storage);

// Reports a rollback to syslog(), and then calls flush_log, if the daemon has set that.
void log_rollback(const Pool& pool, const arckfs_geometry& geometry,
                  const arckfs_rollback_record& rollback);
inline void (*flush_log)() = nullptr;

}  // namespace arckfs_internal::admin
