// sendfile(), splice() and copy_file_range(), as reads and writes through a buffer. The host's side
// may block, so each step is a call of its own. Offsets advance only by what was written.
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <climits>

#include "libfs/preload/calls/size_limit.h"

namespace arckfs_internal::preload {
namespace {

constexpr size_t kBufferBytes = size_t{128} << 10;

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

class Buffer {
 public:
  Buffer() {
    const Section section;
    bytes_ = new char[kBufferBytes];
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    const Section section;
    delete[] bytes_;
  }
  [[nodiscard]] char* get() const { return bytes_; }

 private:
  char* bytes_;
};

long write_to(const End& to, const char* from, long bytes) {
  if (to.offset == nullptr) return perform(SYS_write, to.descriptor, from, bytes);
  const long written = perform(SYS_pwrite64, to.descriptor, from, bytes, *to.offset);
  *to.offset += std::max(written, 0L);
  return written;
}

size_t queued_in(int pipe) {
  int bytes = 0;
  kernel(SYS_ioctl, pipe, FIONREAD, &bytes);
  return bytes;
}

// Once a pipe is full the kernel returns what fitted, even if the pipe blocks. Nothing says how
// many pages are free in one that holds anything.
size_t room_in_pipe(int pipe) {
  return queued_in(pipe) != 0 ? PIPE_BUF : kernel(SYS_fcntl, pipe, F_GETPIPE_SZ);
}

long copy_through(char* buffer, const End& from, off_t start, const End& to, size_t bytes) {
  size_t done = 0;
  long step = 0;
  while (done < bytes) {
    const long read = perform(SYS_pread64, from.descriptor, buffer,
                              std::min(bytes - done, kBufferBytes), start + done);
    step = read;
    if (read <= 0) break;
    step = write_to(to, buffer, read);
    if (step <= 0) break;
    done += step;
    if (step < read) break;
  }
  return done > 0 ? static_cast<long>(done) : step;
}

long copy(const End& from, const End& to, size_t bytes) {
  const long start = from.position();
  if (start < 0) return start;
  const long copied =
      copy_through(Buffer().get(), from, start, to, std::min<size_t>(bytes, ARCKFS_MAX_IO_BYTES));
  if (copied > 0 && from.offset != nullptr) *from.offset += copied;
  if (copied > 0 && from.offset == nullptr) {
    perform(SYS_lseek, from.descriptor, start + copied, SEEK_SET);
  }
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
  const size_t bytes = call[3];
  return copy(from, to,
              S_ISFIFO(target.st_mode) ? std::min(bytes, room_in_pipe(to.descriptor)) : bytes);
}

// What is read from a pipe cannot be put back, so the file gets room for it first.
long drain(int pipe, const End& to, size_t bytes) {
  const long start = to.position();
  if (start < 0) return start;
  bytes = up_to_size_limit(start,
                           std::clamp<size_t>(queued_in(pipe), 1, std::min(bytes, kBufferBytes)));
  const long error = perform(SYS_fallocate, to.descriptor, FALLOC_FL_KEEP_SIZE, start, bytes);
  if (error < 0) return error;
  const Buffer buffer;
  const long read = perform(SYS_read, pipe, buffer.get(), bytes);
  return read > 0 ? write_to(to, buffer.get(), read) : read;
}

long splice_with_pipe(Call& call) {
  const End from{call[0], call[1]};
  const End to{call[2], call[3]};
  const size_t bytes = call[4];
  if ((!from.in_pool() && !to.in_pool()) || bytes == 0) return kPass;
  struct stat source {};
  struct stat target {};
  const long to_flags = examine(to, O_RDONLY, target);
  if (examine(from, O_WRONLY, source) < 0 || to_flags < 0) return -EBADF;
  const bool draining =
      S_ISFIFO(source.st_mode) && S_ISREG(target.st_mode) && (to_flags & O_APPEND) == 0;
  if (!draining && !(S_ISREG(source.st_mode) && S_ISFIFO(target.st_mode))) return -EINVAL;
  const End& pipe = draining ? from : to;
  if (pipe.offset != nullptr) return -ESPIPE;
  pollfd ready{pipe.descriptor, static_cast<short>(draining ? POLLIN : POLLOUT), 0};
  if ((call.integer(5) & SPLICE_F_NONBLOCK) != 0 && kernel(SYS_poll, &ready, 1, 0) == 0)
    return -EAGAIN;
  return draining ? drain(from.descriptor, to, bytes)
                  : copy(from, to, std::min(bytes, room_in_pipe(to.descriptor)));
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
  return copy(from, to, up_to_size_limit(destination, bytes));
}

constexpr auto kTransferRoutes = std::to_array<Route>({
    {SYS_sendfile, send_file},
    {SYS_splice, splice_with_pipe},
    {SYS_copy_file_range, copy_range},
});

}  // namespace

Routes transfer_routes() { return kTransferRoutes; }

}  // namespace arckfs_internal::preload
