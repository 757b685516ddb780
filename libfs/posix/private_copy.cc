#include "libfs/posix/private_copy.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "corestate/mapping.h"
#include "libfs/client/channel.h"
#include "libfs/posix/regions.h"

namespace arckfs_internal {
namespace {

int fill_copy(int copy, arckfs_file* file, off_t offset, off_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) > limit.rlim_cur) {
    return -ENODEV;  // rather than SIGXFSZ
  }
  if (bytes == 0) return 0;
  if (ftruncate(copy, bytes) != 0) return -errno;
  Result<Mapping> memory = Mapping::of_file(copy, bytes, 0);
  if (!memory.ok() || !populate(memory->base(), bytes)) return -ENOMEM;
  ssize_t step = 1;
  for (off_t done = 0; done < bytes && step > 0; done += step) {
    step = arckfs_pread(file, memory->base() + done, bytes - done, offset + done);
  }
  return static_cast<int>(std::min<ssize_t>(step, 0));
}

}  // namespace

int map_private_copy(arckfs_file* file, void* at, size_t bytes, int protection, int flags,
                     off_t offset, void** out) {
  struct stat info {};
  if (const int error = arckfs_fstat(file, &info)) return error;
  const NoCancel no_cancel;
  const Descriptor copy(memfd_create("arckfs", MFD_CLOEXEC));
  if (!copy.valid()) return -ENOMEM;
  const off_t in_file = std::clamp<off_t>(info.st_size - offset, 0, static_cast<off_t>(bytes));
  if (const int error = fill_copy(copy.get(), file, offset, in_file)) return error;
  return replace_regions(pages_around(at, (flags & MAP_FIXED) != 0 ? bytes : 0), [&] {
    void* const start = mmap(at, bytes, protection, flags, copy.get(), 0);
    if (start == MAP_FAILED) return -errno;
    *out = start;
    return 0;
  });
}

}  // namespace arckfs_internal
