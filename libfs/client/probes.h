// The library's USDT probes, which `arckfs top` reads. Each is a no-op instruction until it does.
// The first argument is the pool's st_dev.
#pragma once

#include <sys/sdt.h>

#include "libfs/client/client.h"

namespace arckfs_internal::probe {

// One call of the API on a file or a path.
inline void call(const Client& client) { STAP_PROBE1(arckfs, call, client.device); }
inline void read(const Client& client, uint64_t bytes) {
  STAP_PROBE2(arckfs, read, client.device, bytes);
}
inline void write(const Client& client, uint64_t bytes) {
  STAP_PROBE2(arckfs, write, client.device, bytes);
}

}  // namespace arckfs_internal::probe
