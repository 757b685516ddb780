#include "corestate/base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include <array>

#include "corestate/base/units.h"

namespace arckfs_internal::inline corestate {
namespace {

std::string name_of_target(const std::string& link) {
  std::array<char, 512> target{};
  const char* slash = readlink(link.c_str(), target.data(), target.size() - 1) > 0
                          ? std::strrchr(target.data(), '/')
                          : nullptr;
  return slash != nullptr ? slash + 1 : "";
}

// A mapping that grows is not locked again, as a new one would be.
void* map_and_unlock(void* at, size_t bytes, int protection, int flags, int fd, off_t offset) {
  void* const seed = mmap(nullptr, kPageBytes, protection, flags, fd, offset);
  const int placing = MREMAP_MAYMOVE | (at != nullptr ? MREMAP_FIXED : 0);
  void* const grown = seed != MAP_FAILED && munlock(seed, kPageBytes) == 0
                          ? mremap(seed, kPageBytes, bytes, placing, at)
                          : MAP_FAILED;
  if (seed != MAP_FAILED && grown == MAP_FAILED) munmap(seed, kPageBytes);
  return grown;
}

// As system_failure(), and names the limit that may be the cause.
Failure mapping_failure(const std::string& doing) {
  Failure failure = system_failure(doing);
  rlimit limit{};
  if (failure.code == EAGAIN) {
    failure.cause = doing + ": mlockall() would lock it, which is over the limit (ulimit -l)";
  } else if (failure.code == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 &&
             limit.rlim_cur != RLIM_INFINITY) {
    failure.cause +=
        ", within " + std::to_string(limit.rlim_cur >> 20) + " MiB of addresses (ulimit -v)";
  }
  return failure;
}

}  // namespace

void* map_unlocked(size_t bytes, int protection, int flags, int fd, off_t offset) {
  void* const base = mmap(nullptr, bytes, protection, flags, fd, offset);
  if (base != MAP_FAILED || errno != EAGAIN) return base;
  return map_and_unlock(nullptr, bytes, protection, flags, fd, offset);
}

Mapping Mapping::holding(int fd) {
  void* base = map_unlocked(kPageBytes, PROT_NONE, MAP_SHARED, fd);
  return base != MAP_FAILED ? Mapping(base, kPageBytes) : Mapping();
}

Result<Mapping> Mapping::further_on(size_t offset, size_t bytes) const {
  void* const all = mremap(base_, 0, offset + bytes, MREMAP_MAYMOVE);
  if (all == MAP_FAILED) return mapping_failure("cannot map shared memory");
  munmap(all, offset);
  return Mapping(static_cast<std::byte*>(all) + offset, bytes);
}

Result<Mapping> Mapping::of_file(int fd, size_t bytes, off_t offset) {
  void* base = map_unlocked(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (base == MAP_FAILED) return mapping_failure("cannot map shared memory");
  return Mapping(base, bytes);
}

Mapping Mapping::of_zeros(size_t bytes) {
  void* base =
      map_unlocked(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  return base != MAP_FAILED ? Mapping(base, bytes) : Mapping();
}

Mapping Mapping::reserve(size_t bytes) {
  void* room =
      map_unlocked(bytes + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  if (room == MAP_FAILED) return {};
  const size_t before = -reinterpret_cast<uintptr_t>(room) % kHugePageBytes;
  Mapping mapping(static_cast<std::byte*>(room) + before, bytes);
  if (before != 0) munmap(room, before);
  munmap(mapping.base() + bytes, kHugePageBytes - before);
  return mapping;
}

Result<Mapping> Mapping::of_pool(int fd, size_t bytes, Kind kind) {
  Mapping mapping = reserve(bytes);
  RETURN_IF_FAILED(mapping.map_at(0, bytes, fd, 0, kind));
  return mapping;
}

Status Mapping::map_at(size_t at, size_t bytes, int fd, uint64_t offset, Kind kind) {
  const int sharing = kind == kSynchronous ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  const auto map = [&] {
    constexpr int kAccess = PROT_READ | PROT_WRITE;
    const auto from = static_cast<off_t>(offset);
    // After mlockall(MCL_FUTURE) the kernel would read in and lock the whole pool. A reservation
    // that is locked refuses this advice.
    const bool would_lock = madvise(base_ + at, kPageBytes, MADV_DONTNEED) != 0;
    const auto grow = [&] {
      struct stat info {};
      return fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
             map_and_unlock(base_ + at, bytes, kAccess, sharing, fd, from) != MAP_FAILED;
    };
    if (would_lock && grow()) return true;
    if (mmap(base_ + at, bytes, kAccess, sharing | MAP_FIXED, fd, from) != MAP_FAILED) return true;
    if (errno != EAGAIN) return false;
    const bool grown = grow();
    errno = EAGAIN;
    return grown;
  };
  if (base_ == nullptr || !map()) {
    Failure failure = mapping_failure("cannot map the pool");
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

bool populate(const void* from, size_t bytes, bool to_store) {
  const auto start = reinterpret_cast<uintptr_t>(from);
  const uintptr_t page = start & -kPageBytes;
  const int advice = to_store ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  // A kernel before 5.14 says EINVAL, and leaves the pages to be faulted in.
  return madvise(reinterpret_cast<void*>(page), start + bytes - page, advice) == 0 ||
         errno == EINVAL;
}

}  // namespace arckfs_internal::inline corestate
