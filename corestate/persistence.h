// The ways in which a store is made durable.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace arckfs_internal {

// The superblock stores these values.
enum class Persistence : uint32_t {
  kAuto,      // decided from the medium each time the pool is opened
  kFlush,     // write back, then fence
  kEadr,      // fence: the caches are inside the persistence domain
  kMsync,     // an ordinary file
  kVolatile,  // survives any process, but not a reboot
};

inline constexpr std::array kPersistenceNames{"auto", "flush", "eadr", "msync", "volatile"};

constexpr const char* name_of(Persistence mode) {
  return kPersistenceNames.at(static_cast<size_t>(mode));
}

}  // namespace arckfs_internal
