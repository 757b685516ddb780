// sendfile(), splice() and copy_file_range(), as reads and writes through a buffer. The host's side
// may block, so each step is a call of its own. Offsets advance only by what was written.
//
// As on Linux, a call reads its source's own offset when it starts, and sets it after writing. So
// another user of that offset may get the same bytes, but no byte is ever skipped.
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <climits>

#include "frontends/intercept/base/scratch.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/size_limit.h"

namespace arckfs_internal::preload {
namespace {

constexpr size_t kBufferBytes = size_t{128} << 10;
constexpr unsigned kSpliceFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;

// One end of a transfer, in the pool or on the host.
struct End {
  End(int number, off_t* given) : descriptor(number), offset(given) {}

  [[nodiscard]] bool in_pool() const { return descriptors().claims(descriptor); }
  // Fills in the rest. False if the descriptor is not open for I/O.
  bool examine() {
    flags = perform(SYS_fcntl, descriptor, F_GETFL);
    return flags >= 0 && (flags & O_PATH) == 0 && perform(SYS_fstat, descriptor, &status) == 0;
  }
  // Of O_RDONLY and O_WRONLY.
  [[nodiscard]] bool allows(int access) const {
    return (flags & O_ACCMODE) == access || (flags & O_ACCMODE) == O_RDWR;
  }
  [[nodiscard]] bool appends() const { return (flags & O_APPEND) != 0; }
  [[nodiscard]] bool is(mode_t type) const { return (status.st_mode & S_IFMT) == type; }
  [[nodiscard]] bool is_file_of(const End& other) const {
    return status.st_ino == other.status.st_ino && status.st_dev == other.status.st_dev;
  }
  [[nodiscard]] bool has_bad_pointer() const { return offset != nullptr && !writable(offset); }
  // Zero for one that has none.
  [[nodiscard]] off_t position() const {
    const libfs::Uninterruptible scope;
    return offset != nullptr ? *offset : std::max(perform(SYS_lseek, descriptor, 0, SEEK_CUR), 0L);
  }
  [[nodiscard]] bool can_address(size_t bytes) const {
    const off_t start = position();
    return start >= 0 && bytes <= static_cast<size_t>(INT64_MAX - start);
  }

  int descriptor;
  off_t* offset;  // Null for the descriptor's own.
  long flags = 0;
  struct stat status {};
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

short events_now(int pipe, short wanted) {
  pollfd ready{pipe, wanted, 0};
  while (kernel(SYS_poll, &ready, 1, 0) == -EINTR) continue;
  return ready.revents;
}

// Waits until a pipe is ready, or fails with EAGAIN if the call or the pipe says not to wait.
long await(const End& pipe, short event, unsigned flags) {
  pollfd ready{pipe.descriptor, event, 0};
  if (events_now(pipe.descriptor, event) != 0) return 0;
  if ((flags & SPLICE_F_NONBLOCK) != 0 || (pipe.flags & O_NONBLOCK) != 0) return -EAGAIN;
  for (const unsigned interruptions = this_thread.interruptions.load();;) {
    const long count = wait_in_kernel({SYS_poll, {to_word(&ready), 1, -1}});
    if (count > 0) return 0;
    if (this_thread.interruptions.load() != interruptions) return -EINTR;
    if (count == kRestart) return count;
  }
}

long copy(const End& from, const End& to, size_t bytes) {
  bytes = std::min<size_t>(bytes, ARCKFS_MAX_IO_BYTES);
  const off_t start =
      from.offset != nullptr ? *from.offset : perform(SYS_lseek, from.descriptor, 0, SEEK_CUR);
  const bool is_stream = start == -ESPIPE;  // as some files of the kernel's own are
  if (start < 0 && !is_stream) return start;
  const Scratch<char> buffer(kBufferBytes);
  long done = 0;
  while (static_cast<size_t>(done) < bytes) {
    const auto wanted = static_cast<long>(std::min(bytes - done, kBufferBytes));
    long step = is_stream
                    ? perform(SYS_read, from.descriptor, buffer.get(), wanted)
                    : perform(SYS_pread64, from.descriptor, buffer.get(), wanted, start + done);
    std::optional<libfs::Uninterruptible> scope;  // What a stream has given cannot be put back.
    if (is_stream) scope.emplace();
    if (step > 0) step = write_to(to, buffer.get(), step);
    if (step <= 0) return done != 0 ? done : step;
    done += step;
    if (from.offset != nullptr) {
      *from.offset = start + done;
    } else if (!is_stream) {
      scope.emplace();
      perform(SYS_lseek, from.descriptor, start + done, SEEK_SET);
    }
    if (step != wanted) break;
  }
  return done;
}

long fill(const End& from, const End& pipe, size_t bytes, unsigned flags) {
  if (const long error = await(pipe, POLLOUT, flags); error < 0 || bytes == 0) return error;
  if (!from.is(S_IFREG)) return -EINVAL;
  return copy(from, pipe, std::min(bytes, room_in_pipe(pipe.descriptor)));
}

// What is read from a pipe cannot be put back, so the file gets room for it first.
long drain(const End& pipe, const End& to, size_t bytes, unsigned flags) {
  size_t queued = 0;
  while (queued == 0) {
    if (const long error = await(pipe, POLLIN, flags); error < 0) return error;
    if (events_now(pipe.descriptor, POLLIN) == POLLHUP) return 0;
    queued = std::min({queued_in(pipe.descriptor), bytes, kBufferBytes});
  }
  const off_t start = to.position();
  if (static_cast<rlim_t>(start) >= size_limit) read_size_limit();  // It may have risen.
  if (static_cast<rlim_t>(start) >= size_limit) return exceed_size_limit();
  const size_t fitting = up_to_size_limit(start, queued);
  const long error = perform(SYS_fallocate, to.descriptor, FALLOC_FL_KEEP_SIZE, start, fitting);
  if (error < 0) return error;
  const Scratch<char> buffer(kBufferBytes);
  const libfs::Uninterruptible scope;
  const long read = perform(SYS_read, pipe.descriptor, buffer.get(), fitting);
  const long written = read > 0 ? write_to(to, buffer.get(), read) : read;
  if (fitting < queued) exceed_size_limit();
  return written;
}

// The checks of each call are in Linux's order.

long send_file(Call& call) {
  End from(call[1], call[2]);
  End to(call[0], nullptr);
  const size_t bytes = call[3];
  if (!from.in_pool() && !to.in_pool()) return kPass;
  if (from.has_bad_pointer()) return -EFAULT;
  if (!from.examine() || !from.allows(O_RDONLY)) return -EBADF;
  const bool is_stream = from.is(S_IFIFO) || from.is(S_IFSOCK);
  if (is_stream && from.offset != nullptr) return -ESPIPE;
  if (!from.can_address(bytes)) return -EINVAL;
  if (!to.examine() || !to.allows(O_WRONLY)) return -EBADF;
  if (to.is(S_IFIFO)) return fill(from, to, bytes, 0);
  if (to.appends() || is_stream) return -EINVAL;
  if (bytes == 0) return 0;
  return from.is(S_IFREG) || from.is(S_IFBLK) ? copy(from, to, bytes) : -EINVAL;
}

long splice_with_pipe(Call& call) {
  End from(call[0], call[1]);
  End to(call[2], call[3]);
  const size_t bytes = call[4];
  const unsigned flags = call[5];
  if ((!from.in_pool() && !to.in_pool()) || bytes == 0) return kPass;
  if ((flags & ~kSpliceFlags) != 0) return -EINVAL;
  if (!from.examine() || !to.examine()) return -EBADF;
  for (const End* end : {&from, &to}) {
    if (end->is(S_IFIFO) && end->offset != nullptr) return -ESPIPE;
  }
  if (from.has_bad_pointer() || to.has_bad_pointer()) return -EFAULT;
  if (!from.allows(O_RDONLY) || !to.allows(O_WRONLY)) return -EBADF;
  if (from.is(S_IFIFO)) {
    return to.appends() || !to.can_address(bytes) ? -EINVAL : drain(from, to, bytes, flags);
  }
  return to.is(S_IFIFO) && from.can_address(bytes) ? fill(from, to, bytes, flags) : -EINVAL;
}

long copy_range(Call& call) {
  End from(call[0], call[1]);
  End to(call[2], call[3]);
  if (!from.in_pool() && !to.in_pool()) return kPass;
  if (!from.examine() || !to.examine()) return -EBADF;
  if (from.has_bad_pointer() || to.has_bad_pointer()) return -EFAULT;
  if (call.integer(5) != 0) return -EINVAL;
  if (from.is(S_IFDIR) || to.is(S_IFDIR)) return -EISDIR;
  if (!from.is(S_IFREG) || !to.is(S_IFREG)) return -EINVAL;
  if (!from.allows(O_RDONLY) || !to.allows(O_WRONLY) || to.appends()) return -EBADF;
  if (from.in_pool() != to.in_pool()) return -EXDEV;

  const off_t start = from.position();
  const off_t destination = to.position();
  size_t bytes = call[4];
  if (bytes > ~static_cast<size_t>(start) || bytes > ~static_cast<size_t>(destination)) {
    return -EOVERFLOW;
  }
  if (start < 0 || destination < 0) return -EINVAL;
  bytes = std::min<size_t>(bytes, std::max<off_t>(from.status.st_size - start, 0));
  if (bytes == 0) return 0;
  if (static_cast<rlim_t>(destination) >= size_limit) read_size_limit();  // It may have risen.
  if (static_cast<rlim_t>(destination) >= size_limit) return exceed_size_limit();
  if (destination == INT64_MAX) return -EFBIG;
  bytes = up_to_size_limit(destination, bytes);
  const auto distance = static_cast<size_t>(std::abs(destination - start));
  return from.is_file_of(to) && distance < bytes ? -EINVAL : copy(from, to, bytes);
}

// These two work only on pipes, so a file gives them just an error to find.

long duplicate_pipe(Call& call) {
  End from(call[0], nullptr);
  End to(call[1], nullptr);
  if (!from.in_pool() && !to.in_pool()) return kPass;
  if ((call.integer(3) & ~kSpliceFlags) != 0) return -EINVAL;
  if (call.arguments[2] == 0) return 0;
  const bool usable =
      from.examine() && to.examine() && from.allows(O_RDONLY) && to.allows(O_WRONLY);
  return usable ? -EINVAL : -EBADF;
}

long splice_memory(Call& call) {
  End end(call[0], nullptr);
  if (!end.in_pool()) return kPass;
  if ((call.integer(3) & ~kSpliceFlags) != 0) return -EINVAL;
  const bool usable = end.examine() && (end.allows(O_RDONLY) || end.allows(O_WRONLY));
  return usable && call.arguments[2] == 0 ? 0 : -EBADF;
}

ROUTES kTransferRoutes = std::to_array<Route>({
    {SYS_sendfile, send_file},
    {SYS_splice, splice_with_pipe},
    {SYS_copy_file_range, copy_range},
    {SYS_tee, duplicate_pipe},
    {SYS_vmsplice, splice_memory},
});

}  // namespace

}  // namespace arckfs_internal::preload
