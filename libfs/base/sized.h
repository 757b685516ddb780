// Structures of the API that begin with their size.
#pragma once

#include <algorithm>
#include <functional>

#include "corestate/views/pool.h"

namespace arckfs_internal::libfs {

// Whether it is of this release, or of a later one and asks for nothing new. Once a structure has
// grown, this must accept its first size too.
template <typename T>
bool is_known(const T& given) {
  const auto* bytes = reinterpret_cast<const char*>(&given);
  return given.size >= sizeof given && given.size <= kPageBytes &&
         std::all_of(bytes + sizeof given, bytes + given.size, std::logical_not{});
}

}  // namespace arckfs_internal::libfs
