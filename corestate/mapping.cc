#include "corestate/mapping.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "corestate/superblock.h"

namespace arckfs_internal {

Result<Mapping> Mapping::of_file(int fd, size_t bytes, off_t offset) {
  void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (base == MAP_FAILED) return system_failure("cannot map shared memory");
  return Mapping(base, bytes);
}

Mapping Mapping::of_zeros(size_t bytes) {
  void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return base != MAP_FAILED ? Mapping(base, bytes) : Mapping();
}

Result<Mapping> Mapping::of_pool(int fd, size_t bytes, Kind kind) {
  void* room = mmap(nullptr, bytes + kHugePageBytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return system_failure("cannot map the pool");
  const size_t before = -reinterpret_cast<uintptr_t>(room) % kHugePageBytes;
  Mapping mapping(static_cast<std::byte*>(room) + before, bytes);
  if (before != 0) munmap(room, before);
  munmap(mapping.base() + bytes, kHugePageBytes - before);

  const int sharing = kind == kSynchronous ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  if (mmap(mapping.base(), bytes, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, fd, 0) ==
      MAP_FAILED) {
    return system_failure("cannot map the pool");
  }
  madvise(mapping.base(), bytes, MADV_DONTDUMP);  // a core file must not hold everyone's data
  return mapping;
}

Mapping::~Mapping() {
  if (base_ != nullptr) munmap(base_, bytes_);
}

bool is_dax_device(const struct stat& info) {
  if (!S_ISCHR(info.st_mode)) return false;
  const std::string subsystem = "/sys/dev/char/" + std::to_string(major(info.st_rdev)) + ":" +
                                std::to_string(minor(info.st_rdev)) + "/subsystem";
  std::array<char, 256> target{};
  return readlink(subsystem.c_str(), target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()).ends_with("/dax");
}

bool populate(const void* from, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(from);
  const uintptr_t page = start & -kPageBytes;
  // A kernel before 5.14 says EINVAL, and leaves the pages to be faulted in.
  return madvise(reinterpret_cast<void*>(page), start + bytes - page, MADV_POPULATE_WRITE) == 0 ||
         errno == EINVAL;
}

}  // namespace arckfs_internal
