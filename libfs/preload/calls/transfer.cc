// sendfile() and copy_file_range(), as reads and writes through a buffer. The host's side may
// block, so each step is a call of its own. Offsets advance only by what was written.
#include <algorithm>

#include "libfs/preload/call.h"

namespace arckfs_internal::preload {
namespace {

constexpr size_t kBufferBytes = size_t{128} << 10;
constexpr size_t kMostBytes = 0x7ffff000;  // The kernel's limit for one call.

struct End {
  int descriptor;
  off_t* offset;  // Null for the descriptor's own.

  [[nodiscard]] bool in_pool() const { return descriptors().claims(descriptor); }
  [[nodiscard]] long position() const {
    if (offset == nullptr) return perform(SYS_lseek, descriptor, 0, SEEK_CUR);
    if (!plausible(offset)) return -EFAULT;
    return *offset < 0 ? -EINVAL : *offset;
  }
};

// Checks an end's access, and fetches its status.
long examine(const End& end, int forbidden_access, struct stat& status) {
  const long flags = perform(SYS_fcntl, end.descriptor, F_GETFL);
  if (flags < 0 || (flags & O_PATH) != 0 || (flags & O_ACCMODE) == forbidden_access) return -EBADF;
  const long result = perform(SYS_fstat, end.descriptor, &status);
  return result < 0 ? result : flags;
}

long copy_through(char* buffer, const End& from, off_t start, const End& to, size_t bytes) {
  size_t done = 0;
  long step = 0;
  while (done < bytes) {
    const long read = perform(SYS_pread64, from.descriptor, buffer,
                              std::min(bytes - done, kBufferBytes), start + done);
    step = read;
    if (read <= 0) break;
    step = to.offset != nullptr ? perform(SYS_pwrite64, to.descriptor, buffer, read, *to.offset)
                                : perform(SYS_write, to.descriptor, buffer, read);
    if (step <= 0) break;
    done += step;
    if (to.offset != nullptr) *to.offset += step;
    if (step < read) break;
  }
  return done > 0 ? static_cast<long>(done) : step;
}

long copy(const End& from, const End& to, size_t bytes) {
  const long start = from.position();
  if (start < 0) return start;
  char* buffer = nullptr;
  {
    const Section section;
    buffer = new char[kBufferBytes];
  }
  const long copied = copy_through(buffer, from, start, to, std::min(bytes, kMostBytes));
  if (copied > 0 && from.offset != nullptr) *from.offset += copied;
  if (copied > 0 && from.offset == nullptr) {
    perform(SYS_lseek, from.descriptor, start + copied, SEEK_SET);
  }
  const Section section;
  delete[] buffer;
  return copied;
}

long send_file(Call& call) {
  const End from{call[1], call[2]};
  const End to{call[0], nullptr};
  if (!from.in_pool() && !to.in_pool()) return kPass;
  struct stat source {};
  struct stat target {};
  const long to_flags = examine(to, O_RDONLY, target);
  if (examine(from, O_WRONLY, source) < 0 || to_flags < 0) return -EBADF;
  if ((to_flags & O_APPEND) != 0 || !S_ISREG(source.st_mode)) return -EINVAL;
  // Once a pipe is full the kernel returns what fitted, even if the pipe blocks.
  size_t bytes = call[3];
  if (S_ISFIFO(target.st_mode)) {
    bytes = std::min<size_t>(bytes, kernel(SYS_fcntl, to.descriptor, F_GETPIPE_SZ));
  }
  return copy(from, to, bytes);
}

long copy_range(Call& call) {
  const End from{call[0], call[1]};
  const End to{call[2], call[3]};
  if (!from.in_pool() && !to.in_pool()) return kPass;
  struct stat source {};
  struct stat target {};
  const long to_flags = examine(to, O_RDONLY, target);
  if (examine(from, O_WRONLY, source) < 0 || to_flags < 0 || (to_flags & O_APPEND) != 0) {
    return -EBADF;
  }
  if (S_ISDIR(source.st_mode)) return -EISDIR;
  if (call.integer(5) != 0 || !S_ISREG(source.st_mode) || !S_ISREG(target.st_mode)) return -EINVAL;
  if (from.in_pool() != to.in_pool()) return -EXDEV;

  const long start = from.position();
  const long destination = to.position();
  if (start < 0 || destination < 0) return std::min(start, destination);
  const size_t bytes = std::min<size_t>(call[4], std::max<long>(source.st_size - start, 0));
  const auto distance = static_cast<size_t>(std::abs(destination - start));
  if (source.st_ino == target.st_ino && distance < bytes) return -EINVAL;
  return copy(from, to, bytes);
}

constexpr auto kTransferRoutes = std::to_array<Route>({
    {SYS_sendfile, send_file},
    {SYS_copy_file_range, copy_range},
});

}  // namespace

Routes transfer_routes() { return kTransferRoutes; }

}  // namespace arckfs_internal::preload
