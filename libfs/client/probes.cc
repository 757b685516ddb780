#include "libfs/client/probes.h"

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

// sdt.h derives these names from the probes'.
[[gnu::section(".probes")]] volatile uint16_t arckfs_call_semaphore;
[[gnu::section(".probes")]] volatile uint16_t arckfs_read_semaphore;
[[gnu::section(".probes")]] volatile uint16_t arckfs_write_semaphore;

namespace arckfs_internal::libfs::probe {

void fire_call(uint64_t pool) noexcept { STAP_PROBE1(arckfs, call, pool); }
void fire_read(uint64_t pool, uint64_t bytes) noexcept { STAP_PROBE2(arckfs, read, pool, bytes); }
void fire_write(uint64_t pool, uint64_t bytes) noexcept { STAP_PROBE2(arckfs, write, pool, bytes); }

}  // namespace arckfs_internal::libfs::probe
