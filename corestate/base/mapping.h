// Descriptors and memory mappings that release themselves.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "corestate/base/result.h"

namespace arckfs_internal::inline corestate {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

class Mapping {
 public:
  enum Kind { kPlain, kSynchronous /* MAP_SYNC: a file on a DAX file system */ };

  // Shared and writable.
  static Result<Mapping> of_file(int fd, size_t bytes, off_t offset);
  // Private zeros, which take memory only once touched.
  static Mapping of_zeros(size_t bytes);
  // Addresses that nothing else will take, at a multiple of the size of a huge page.
  static Mapping reserve(size_t bytes);
  // Shared and writable, from offset 0, mapped so that the kernel can use huge pages.
  static Result<Mapping> of_pool(int fd, size_t bytes, Kind kind);
  // One inaccessible page, which keeps the open file, and so its locks, as a descriptor would.
  static Mapping holding(int fd);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : base_(std::exchange(other.base_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(base_, other.base_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::byte* base() const { return base_; }
  size_t bytes() const { return bytes_; }
  // Puts part of a pool's file over some of what was reserved. A failure lets go of it all.
  Status map_at(size_t at, size_t bytes, int fd, uint64_t offset, Kind kind);
  // Maps another part of the same file, with no descriptor. `offset` counts from this mapping's
  // start.
  Result<Mapping> further_on(size_t offset, size_t bytes) const;
  // Lets go without unmapping.
  void forget() { base_ = nullptr; }

 private:
  Mapping(void* base, size_t bytes) : base_(static_cast<std::byte*>(base)), bytes_(bytes) {}

  std::byte* base_ = nullptr;
  size_t bytes_ = 0;
};

// As mmap() of new addresses. After mlockall(MCL_FUTURE), it is not held to the limit of locked
// memory.
void* map_unlocked(size_t bytes, int protection, int flags, int fd = -1, off_t offset = 0);

// Of a character device.
std::string sysfs_path(const struct stat& device);
bool is_dax_device(const struct stat& info);
// Such as "dax0.0".
std::string dax_name(const struct stat& info);
// The least that can be mapped of a file or DAX device, in bytes.
uint64_t mapping_unit(int fd);

// Backs part of a mapping now, so that a full tmpfs gives an error here and not SIGBUS later.
bool populate(const void* from, size_t bytes, bool to_store = true);

}  // namespace arckfs_internal::inline corestate
