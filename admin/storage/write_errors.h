// What a failed write or a refused store (corestate/medium/file_sync.h) leaves for the pool's next
// opener: a record of it, and a page cache that may show what the disk does not hold.
#pragma once

#include <optional>

#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// Says that a write has failed, if the pool records one. It then needs a repair.
std::optional<std::string> describe_write_error(const Storage& storage);

// The rest are for a pool that nobody else has.

// Has the page cache forget the pool, so that whatever is read next comes from the disk.
Status read_from_disk(const Storage& storage);
// Writes every cached page that the disk lacks, and returns how many there were. Nothing was stored
// after the failure, so this can only bring the disk nearer to that instant.
Result<uint64_t> save_cache(const Storage& storage);
// Erases the record. After a failed write, save_cache() comes first.
Status forget_errors(const Storage& storage);

}  // namespace arckfs_internal::admin
