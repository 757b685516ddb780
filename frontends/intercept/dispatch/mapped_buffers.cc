#include "frontends/intercept/dispatch/mapped_buffers.h"

#include <sys/socket.h>

#include <climits>

#include "frontends/intercept/base/user_memory.h"

namespace arckfs_internal::preload {
namespace {

void show_bytes(const void* at, size_t bytes) {
  const libfs::Span span = libfs::pages_around(at, bytes);
  if (!libfs::covered_regions.meet(span)) return;
  const Section section;
  const libfs::Uninterruptible scope;
  libfs::show_regions(span, libfs::Showing::kAll);
}

void show_parts(const iovec* parts, size_t count) {
  if (count > IOV_MAX || !readable(parts, count * sizeof(iovec))) return;
  for (const iovec& part : std::span(parts, count)) show_bytes(part.iov_base, part.iov_len);
}

}  // namespace

[[gnu::noinline]] void show_buffers_slowly(const Call& call) {
  switch (call.number) {
    case SYS_read:
    case SYS_write:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_getdents64:
    case SYS_sendto:
    case SYS_recvfrom:
      return show_bytes(call[1], call[2]);
    case SYS_readv:
    case SYS_writev:
    case SYS_preadv:
    case SYS_pwritev:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_vmsplice:
      return show_parts(call[1], call[2]);
    case SYS_sendmsg:
    case SYS_recvmsg:
      if (const msghdr* message = call[1]; readable(message)) {
        show_parts(message->msg_iov, message->msg_iovlen);
      }
      return;
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_msync:
    case SYS_munmap:
    case SYS_pkey_mprotect:
      return;
    default:
      // Whatever else a call takes is a page at most.
      for (size_t i = 0; i < call.arguments.size(); ++i) show_bytes(call[i], kPageBytes);
  }
}

}  // namespace arckfs_internal::preload
