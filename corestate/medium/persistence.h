// The ways in which a store is made durable.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "corestate/format/format.h"

namespace arckfs_internal::inline corestate {

enum class Persistence : uint32_t {
  kAuto = ARCKFS_PERSIST_AUTO,
  kFlush = ARCKFS_PERSIST_FLUSH,
  kEadr = ARCKFS_PERSIST_EADR,
  kMsync = ARCKFS_PERSIST_MSYNC,
  kVolatile = ARCKFS_PERSIST_VOLATILE,
};

inline constexpr std::array kPersistenceNames{"auto", "flush", "eadr", "msync", "volatile"};

constexpr const char* name_of(Persistence mode) {
  return kPersistenceNames.at(static_cast<size_t>(mode));
}

}  // namespace arckfs_internal::inline corestate
