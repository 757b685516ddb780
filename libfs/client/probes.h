// The library's USDT probes, which `arckfs top` reads. The first argument is the pool's st_dev.
//
// An idle probe is one test of its semaphore, which the kernel raises while a tracer is attached.
// Each fires in one place, out of line, because the kernel takes a tenth of a second to let go of
// each place, and the callers are inlined many times.
#pragma once

#include "libfs/client/client.h"

#pragma GCC visibility push(hidden)

extern "C" volatile uint16_t arckfs_call_semaphore, arckfs_read_semaphore, arckfs_write_semaphore;

namespace arckfs_internal::libfs::probe {

[[gnu::cold, gnu::noinline]] void fire_call(uint64_t pool) noexcept;
[[gnu::cold, gnu::noinline]] void fire_read(uint64_t pool, uint64_t bytes) noexcept;
[[gnu::cold, gnu::noinline]] void fire_write(uint64_t pool, uint64_t bytes) noexcept;

// One call of the API on a file or a path.
inline void call(const Client& client) {
  if (arckfs_call_semaphore != 0) fire_call(client.device);
}
inline void read(const Client& client, uint64_t bytes) {
  if (arckfs_read_semaphore != 0) fire_read(client.device, bytes);
}
inline void write(const Client& client, uint64_t bytes) {
  if (arckfs_write_semaphore != 0) fire_write(client.device, bytes);
}

}  // namespace arckfs_internal::libfs::probe

#pragma GCC visibility pop
