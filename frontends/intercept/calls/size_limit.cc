#include "frontends/intercept/calls/size_limit.h"

#include <algorithm>
#include <climits>

#include "frontends/intercept/calls/io_buffers.h"

namespace arckfs_internal::preload {
namespace {

long set_limits(Call& call) {
  const long result = call.to_kernel();
  read_size_limit();
  return result;
}

// The limit that applies to a call which would reach the offset `end`.
rlim_t limit_for(rlim_t end) {
  if (end > size_limit) read_size_limit();
  return size_limit;
}

// Where a write will end, unless another comes first. Its arguments have not been checked yet.
rlim_t likely_end(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags) {
  if (parts == nullptr || count < 0 || count > IOV_MAX) return 0;
  struct stat info {};
  if ((flags & RWF_APPEND) != 0 || (arckfs_get_flags(file) & O_APPEND) != 0)
    arckfs_fstat(file, &info);
  rlim_t end = std::max(info.st_size, offset >= 0 ? offset : arckfs_lseek(file, 0, SEEK_CUR));
  for (const iovec& part : std::span(parts, count)) end += std::min<size_t>(part.iov_len, INT_MAX);
  return end;
}

ROUTES kLimitRoutes =
    std::to_array<Route>({{SYS_prlimit64, set_limits}, {SYS_setrlimit, set_limits}});

}  // namespace

long exceed_size_limit() {
  kernel(SYS_tgkill, kernel(SYS_getpid), kernel(SYS_gettid), SIGXFSZ);
  return -EFBIG;
}

// A vfork child's limit is not that of its parent, whose memory this is.
void read_size_limit() {
  if (this_process().shares_memory) return;
  // What this thread has read may be older than what it replaces, so a change is read again.
  for (rlimit limit{}; kernel(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit) == 0;) {
    if (size_limit == limit.rlim_cur) return;
    size_limit = limit.rlim_cur;
  }
}

size_t up_to_size_limit(off_t start, size_t bytes) {
  const rlim_t limit = limit_for(start + bytes);
  return static_cast<rlim_t>(start) < limit ? std::min<rlim_t>(bytes, limit - start) : bytes;
}

long check_size_limit(off_t size_now, off_t size_after) {
  const auto end = static_cast<rlim_t>(size_after);
  return size_after > size_now && end > limit_for(end) ? exceed_size_limit() : kPass;
}

[[gnu::noinline]] long write_within_limit(Call& call) {
  const long number = call.number;
  const bool single = number == SYS_write || number == SYS_pwrite64;
  const bool placed = number != SYS_write && number != SYS_writev;
  const iovec whole{call[1], call[2]};
  const long result = on_descriptor(call[0], [&](FileRef& file) -> long {
    if (placed && number != SYS_pwritev2 && call.arguments[3] < 0) return -EINVAL;
    const off_t offset = placed ? call.arguments[3] : kAtOwnOffset;
    const UsableBuffers buffers(Direction::kWrite, file.get(), single ? &whole : call[1],
                                single ? 1 : call.integer(2), offset);
    const iovec* const parts = buffers.parts();
    const int count = buffers.count();
    const int flags = number == SYS_pwritev2 ? call.integer(5) : 0;
    const rlim_t limit = limit_for(likely_end(file.get(), parts, count, offset, flags));
    const long written = libfs::write_up_to(file.get(), parts, count, offset, flags, limit);
    // Another writer may have moved the place past a limit that is out of date.
    return written == libfs::kPastLimit && limit_for(RLIM_INFINITY) > limit ? kAgain : written;
  });
  return result == libfs::kPastLimit ? exceed_size_limit() : result;
}

// A call that is wrong in some other way passes, so that it fails with that error instead.
long check_resize_limit(const Call& call) {
  const long flags = descriptors().claims(call[0]) ? perform(SYS_fcntl, call[0], F_GETFL) : 0;
  const bool writable =
      flags > 0 && ((flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR);
  struct stat info {};
  if (!writable || perform(SYS_fstat, call[0], &info) < 0) return kPass;
  if (call.number == SYS_ftruncate) return check_size_limit(info.st_size, call[1]);
  off_t end = 0;
  const bool grows = (call.integer(1) & ~FALLOC_FL_KEEP_SIZE) == 0 && call.arguments[2] >= 0 &&
                     call.arguments[3] > 0 &&
                     !__builtin_add_overflow(call.arguments[2], call.arguments[3], &end);
  return grows ? check_size_limit(info.st_size, end) : kPass;
}

}  // namespace arckfs_internal::preload
