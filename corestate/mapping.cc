#include "corestate/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "corestate/superblock.h"

namespace arckfs_internal {
namespace {

std::string name_of_target(const std::string& link) {
  std::array<char, 512> target{};
  const char* slash = readlink(link.c_str(), target.data(), target.size() - 1) > 0
                          ? std::strrchr(target.data(), '/')
                          : nullptr;
  return slash != nullptr ? slash + 1 : "";
}

}  // namespace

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

Mapping Mapping::reserve(size_t bytes) {
  void* room = mmap(nullptr, bytes + kHugePageBytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return {};
  const size_t before = -reinterpret_cast<uintptr_t>(room) % kHugePageBytes;
  Mapping mapping(static_cast<std::byte*>(room) + before, bytes);
  if (before != 0) munmap(room, before);
  munmap(mapping.base() + bytes, kHugePageBytes - before);
  return mapping;
}

Result<Mapping> Mapping::of_pool(int fd, size_t bytes, Kind kind) {
  Mapping mapping = reserve(bytes);
  if (Status placed = mapping.place(0, bytes, fd, 0, kind); !placed.ok()) return placed.failure();
  return mapping;
}

Status Mapping::place(size_t at, size_t bytes, int fd, uint64_t offset, Kind kind) {
  const int sharing = kind == kSynchronous ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  if (base_ == nullptr || mmap(base_ + at, bytes, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, fd,
                               static_cast<off_t>(offset)) == MAP_FAILED) {
    Failure failure = system_failure("cannot map the pool");
    if (failure.code == EINVAL && mapping_unit(fd) > kHugePageBytes) {
      failure = {EMEDIUMTYPE,
                 "its namespace is aligned to over 2 MiB; make it with --align 4K or --align 2M"};
    }
    // That may have left a hole, which another thread may have filled.
    if (base_ != nullptr && at != 0) munmap(base_, at);
    if (base_ != nullptr && at + bytes < bytes_) munmap(base_ + at + bytes, bytes_ - at - bytes);
    forget();
    return failure;
  }
  madvise(base_ + at, bytes, MADV_DONTDUMP);  // a core file must not hold everyone's data
  return kOk;
}

Mapping::~Mapping() {
  if (base_ != nullptr) munmap(base_, bytes_);
}

std::string sysfs_path(const struct stat& device) {
  return "/sys/dev/char/" + std::to_string(major(device.st_rdev)) + ":" +
         std::to_string(minor(device.st_rdev));
}

bool is_dax_device(const struct stat& info) {
  return S_ISCHR(info.st_mode) && name_of_target(sysfs_path(info) + "/subsystem") == "dax";
}

std::string dax_name(const struct stat& info) { return name_of_target(sysfs_path(info)); }

// A DAX device that does not say has the kernel's default.
uint64_t mapping_unit(int fd) {
  struct stat info {};
  if (fstat(fd, &info) != 0 || !S_ISCHR(info.st_mode)) return kPageBytes;
  const Descriptor align(open((sysfs_path(info) + "/align").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 24> text{};
  return read(align.get(), text.data(), text.size() - 1) > 0
             ? std::strtoull(text.data(), nullptr, 0)
             : kHugePageBytes;
}

bool populate(const void* from, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(from);
  const uintptr_t page = start & -kPageBytes;
  // A kernel before 5.14 says EINVAL, and leaves the pages to be faulted in.
  return madvise(reinterpret_cast<void*>(page), start + bytes - page, MADV_POPULATE_WRITE) == 0 ||
         errno == EINVAL;
}

}  // namespace arckfs_internal
