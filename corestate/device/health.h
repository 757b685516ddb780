// What a device's memory says is wrong with it, through libpmem2. Only the verifier and the tools
// ask, since libpmem2's dependencies slow a program's start.
#pragma once

#include <vector>

#include "corestate/device/device.h"

namespace arckfs_internal::inline corestate {

// Whole pages of a device.
struct Blemish {
  uint64_t offset;
  uint64_t bytes;
};

struct Shutdowns {
  uint64_t memory;  // never zero
  uint64_t unsafe;
};

struct Health {
  std::vector<Blemish> poison;
  bool poison_is_hidden = false;  // there is some near by, and this user cannot learn where
  std::optional<Shutdowns> shutdowns;
};

// Asks a device for its poison and its count of unsafe shutdowns. `mode` is the pool's.
Health health_of(int fd, const Device& device, Persistence mode);

// Clears the poison. Afterwards those bytes can be read and written, and hold anything.
Status clear_poison(int fd, Blemish blemish);

// Has what was written back to the device reach its medium now, and not only when the power fails.
// These bytes of it are written back first.
bool flush_deeply(int fd, void* from, size_t bytes);

}  // namespace arckfs_internal::inline corestate
