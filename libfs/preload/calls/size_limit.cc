#include "libfs/preload/calls/size_limit.h"

#include <algorithm>
#include <climits>

namespace arckfs_internal::preload {
namespace {

long exceed_size_limit() {
  kernel(SYS_tgkill, kernel(SYS_getpid), kernel(SYS_gettid), SIGXFSZ);
  return -EFBIG;
}

// A write that would cross the limit stops there. A vector stops at the last part that fits.
long shorten_write(Call& call, rlim_t start) {
  const rlim_t room = size_limit - std::min(start, size_limit.load());
  if (call.number == SYS_write || call.number == SYS_pwrite64) {
    if (room == 0 && call.arguments[2] != 0) return exceed_size_limit();
    call.arguments[2] = to_word(std::min<rlim_t>(call[2], room));
    return kPass;
  }
  const iovec* parts = call[1];
  if (!plausible(parts) || call.integer(2) > IOV_MAX) return kPass;
  rlim_t used = 0;
  for (int count = 0; count < call.integer(2); used += parts[count++].iov_len) {
    if (parts[count].iov_len <= room - used) continue;
    if (room == 0) return exceed_size_limit();
    if (used == 0) {
      call.shortened = {parts[count].iov_base, room};
      call.arguments[1] = to_word(&call.shortened);
    }
    call.arguments[2] = used == 0 ? 1 : count;
    break;
  }
  return kPass;
}

long set_limits(Call& call) {
  const long result = call.to_kernel();
  if (!this_process().shares_memory) read_size_limit();
  return result;
}

constexpr auto kLimitRoutes =
    std::to_array<Route>({{SYS_prlimit64, set_limits}, {SYS_setrlimit, set_limits}});

}  // namespace

Routes limit_routes() { return kLimitRoutes; }

void read_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  kernel(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  size_limit = limit.rlim_cur;
}

size_t up_to_size_limit(off_t start, size_t bytes) {
  const rlim_t limit = size_limit;
  return static_cast<rlim_t>(start) < limit ? std::min<rlim_t>(bytes, limit - start) : bytes;
}

long check_size_limit(off_t size_now, off_t size_after) {
  return size_after > size_now && static_cast<rlim_t>(size_after) > size_limit ? exceed_size_limit()
                                                                               : kPass;
}

long check_write_limit(Call& call) {
  struct stat info {};
  const long flags = descriptors().claims(call[0]) ? perform(SYS_fcntl, call[0], F_GETFL) : -1;
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || perform(SYS_fstat, call[0], &info) < 0) {
    return kPass;
  }
  if (call.number == SYS_ftruncate) return check_size_limit(info.st_size, call[1]);
  if (call.number == SYS_fallocate) {
    off_t end = 0;
    const bool grows = (call.integer(1) & FALLOC_FL_PUNCH_HOLE) == 0 &&
                       !__builtin_add_overflow(call.arguments[2], call.arguments[3], &end);
    return grows ? check_size_limit(info.st_size, end) : kPass;
  }
  const bool flagged = call.number == SYS_pwritev2;
  const bool appends = (flags & O_APPEND) != 0 || (flagged && (call.integer(5) & RWF_APPEND) != 0);
  const bool has_offset = call.number != SYS_write && call.number != SYS_writev &&
                          !(flagged && call.arguments[3] == -1);
  const off_t start = appends      ? info.st_size
                      : has_offset ? call.arguments[3]
                                   : perform(SYS_lseek, call[0], 0, SEEK_CUR);
  return start < 0 ? kPass : shorten_write(call, start);
}

}  // namespace arckfs_internal::preload
