// Sizes, clocks, and arithmetic on the format's words.
#pragma once

#include <cstddef>
#include <cstring>
#include <ctime>

#include "corestate/format/format.h"

namespace arckfs_internal::inline corestate {

inline constexpr uint64_t kPageBytes = ARCKFS_PAGE_BYTES;
inline constexpr uint64_t kLineBytes = ARCKFS_LINE_BYTES;
inline constexpr uint64_t kHugePageBytes = 2 << 20;
inline constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

alignas(kLineBytes) inline constexpr std::byte kZeroPage[kPageBytes]{};

// `bytes` is at most a page.
inline bool is_all_zero(const void* from, size_t bytes) {
  return std::memcmp(from, kZeroPage, bytes) == 0;
}

constexpr uint64_t divide_up(uint64_t count, uint64_t unit) { return (count + unit - 1) / unit; }
constexpr uint64_t join_halves(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }
constexpr uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
constexpr uint32_t high_half(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

inline int64_t now_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kNanosecondsPerSecond + now.tv_nsec;
}

// The time to stamp a file with, from the clock that the kernel uses for its own files.
inline int64_t file_time_ns() { return now_ns(CLOCK_REALTIME_COARSE); }

}  // namespace arckfs_internal::inline corestate
