// Keeps a process's threads out of each other's cache lines, and spares a lone one atomic steps.
#pragma once

#include <sys/single_threaded.h>

#include <array>
#include <cstdint>

namespace arckfs_internal::libfs {

// A call may make this false by starting a copy thread, but those take no lock.
inline bool single_threaded() { return __libc_single_threaded != 0; }

// The worker that this thread last used, in whichever client. Threads that get in each other's way
// come to have different ones.
inline constinit thread_local uint8_t worker_hint [[gnu::tls_model("initial-exec")]] = 0;

inline constexpr size_t kLanes = 32;

// Threads may share a lane, and change lanes at any call.
inline size_t this_lane() { return worker_hint % kLanes; }

// Processors fetch lines in pairs.
template <typename T>
struct alignas(128) Apart : T {};

template <typename T>
using PerLane = std::array<Apart<T>, kLanes>;

}  // namespace arckfs_internal::libfs
