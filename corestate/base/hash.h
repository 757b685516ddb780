// The two hashes that the format names.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace arckfs_internal::inline corestate {

inline uint64_t checksum(const void* from, size_t bytes) { return XXH64(from, bytes, 0); }
inline uint64_t hash_name(std::string_view name) { return XXH3_64bits(name.data(), name.size()); }

}  // namespace arckfs_internal::inline corestate
