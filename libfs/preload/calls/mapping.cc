// A private mapping is of a copy, in a file in memory. So the kernel does the rest as for any file:
// SIGBUS past the end, MADV_DONTNEED, mprotect(), fork.
#include <sys/mman.h>

#include <algorithm>

#include "libfs/preload/calls/size_limit.h"

namespace arckfs_internal::preload {
namespace {

constexpr long kMappingUnit = 4096;

long fill_copy(long copy, arckfs_file* file, off_t offset, long bytes) {
  if (static_cast<rlim_t>(bytes) > size_limit) return -ENODEV;  // rather than SIGXFSZ
  if (const long error = kernel(SYS_ftruncate, copy, bytes); error < 0 || bytes == 0) return error;
  const long start =
      kernel(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, copy, 0);
  if (start < 0) return start;
  long step = 1;
  for (long done = 0; done < bytes && step > 0; done += step) {
    step = arckfs_pread(file, from_word<char*>(start + done), bytes - done, offset + done);
  }
  kernel(SYS_munmap, start, bytes);
  return std::min(step, 0L);
}

long map_copy(const Call& call, arckfs_file* file) {
  const size_t length = call[1];
  const off_t offset = call[5];
  if (length == 0 || offset < 0 || offset % kMappingUnit != 0) return -EINVAL;
  if ((arckfs_get_flags(file) & O_ACCMODE) == O_WRONLY) return -EACCES;
  struct stat info {};
  if (const int error = arckfs_fstat(file, &info); error < 0) return error;
  // A copy would not see what others write, nor they what is stored in it.
  if (!S_ISREG(info.st_mode) || (call.integer(3) & MAP_TYPE) != MAP_PRIVATE) return -ENODEV;

  const auto in_file = static_cast<size_t>(std::max<off_t>(info.st_size - offset, 0));
  const size_t mapped = ((std::min(length, in_file + 1) - 1) | (kMappingUnit - 1)) + 1;
  const long copy = kernel(SYS_memfd_create, "arckfs", MFD_CLOEXEC);
  if (copy < 0) return -ENOMEM;
  long result = fill_copy(copy, file, offset, static_cast<long>(std::min(mapped, in_file)));
  if (result == 0) result = kernel(SYS_mmap, call[0], length, call[2], call[3], copy, 0);
  kernel(SYS_close, copy);
  return result;
}

long map_file(Call& call) {
  if ((call.integer(3) & MAP_ANONYMOUS) != 0) return kPass;
  return on_open_descriptor(call[4], [&](FileRef& file) { return map_copy(call, file.get()); });
}

constexpr auto kMappingRoutes = std::to_array<Route>({{SYS_mmap, map_file}});

}  // namespace

Routes mapping_routes() { return kMappingRoutes; }

}  // namespace arckfs_internal::preload
