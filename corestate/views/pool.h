// A bounds-checked view of the pages that files are made of.
#pragma once

#include <ctime>

#include "corestate/format/format.h"
#include "corestate/medium/medium.h"

namespace arckfs_internal {

using PageNumber = uint32_t;     // in the pool; zero is none
using InodeNumber = PageNumber;  // that of the inode's page
using PageIndex = uint64_t;      // in a file

inline constexpr uint64_t kPageBytes = ARCKFS_PAGE_BYTES;
inline constexpr uint64_t kLineBytes = ARCKFS_LINE_BYTES;
inline constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

constexpr uint64_t divide_up(uint64_t count, uint64_t unit) { return (count + unit - 1) / unit; }
constexpr uint64_t join_halves(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }
constexpr uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
constexpr uint32_t high_half(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

inline int64_t now_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kNanosecondsPerSecond + now.tv_nsec;
}

// What files are stamped with: the clock that the kernel stamps its own with.
inline int64_t file_time_ns() { return now_ns(CLOCK_REALTIME_COARSE); }

class Pool : public Medium {
 public:
  Pool(std::byte* base, const arckfs_geometry& geometry, Persistence mode)
      : Medium(base, geometry.pages * kPageBytes, mode),
        end_(geometry.state),
        root_(geometry.root) {}

  static PageNumber first() { return ARCKFS_FIRST_USABLE; }
  PageNumber end() const { return end_; }
  InodeNumber root() const { return root_; }
  bool usable(uint64_t page) const { return page >= first() && page < end_; }

  // Null unless the page is one that a file could own.
  template <typename T = std::byte>
  T* find(PageNumber page) const {
    return usable(page) ? &at<T>(page) : nullptr;
  }

  // For a number that has been checked.
  template <typename T = std::byte>
  T& at(PageNumber page) const {
    return *reinterpret_cast<T*>(base() + page * kPageBytes);
  }

  PageNumber page_of(const void* address) const { return offset_of(address) / kPageBytes; }

 private:
  const PageNumber end_;
  const InodeNumber root_;
};

}  // namespace arckfs_internal
