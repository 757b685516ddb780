// The hashes that the format names.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <string_view>

#include "corestate/format/format.h"

namespace arckfs_internal::inline corestate {

inline uint64_t checksum(const void* from, size_t bytes) { return XXH64(from, bytes, 0); }
inline uint64_t hash_name(std::string_view name) { return XXH3_64bits(name.data(), name.size()); }
inline uint32_t hash_name(std::string_view name, uint64_t key) {
  return XXH3_64bits_withSeed(name.data(), name.size(), key);
}
inline uint32_t page_checksum(const void* page) { return XXH3_64bits(page, ARCKFS_PAGE_BYTES); }

}  // namespace arckfs_internal::inline corestate
