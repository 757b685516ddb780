// Decides which pool a subcommand works on: the one on the command line, else $ARCKFS_POOL, else
// the user's default pool in shared memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

using NamedPool = std::optional<std::string>;  // from the command line

// Fails if that would be the default pool and there is none.
Result<std::string> choose_pool(const NamedPool& named);

// Makes the default pool if it is wanted and missing, and says so on standard error.
Result<std::string> choose_or_make_pool(const NamedPool& named);

// The steps of those two.
NamedPool asked_for(const NamedPool& named);  // nothing, if that is the default pool
std::string default_directory();
std::string default_pool();
Status check_private(const std::string& directory);
bool is_missing(const std::string& path);

// Where the command puts pools of its own making: $ARCKFS_SHM_DIR, else /dev/shm.
std::string shared_memory_directory();

// The bytes that an ordinary user may still take in a directory's file system.
Result<uint64_t> free_room(const std::string& directory);

}  // namespace arckfs_internal::tools
