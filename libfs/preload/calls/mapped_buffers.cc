#include "libfs/preload/calls/mapped_buffers.h"

#include <sys/socket.h>

#include <climits>

namespace arckfs_internal::preload {
namespace {

void show_bytes(const void* at, size_t bytes) {
  const Span span = pages_around(at, bytes);
  if (!covered_regions.meet(span)) return;
  const Section section;
  show_regions(span, Showing::kAll);
}

void show_vector(const iovec* parts, size_t count) {
  if (!plausible(parts) || count > IOV_MAX) return;
  for (const iovec& part : std::span(parts, count)) show_bytes(part.iov_base, part.iov_len);
}

}  // namespace

void show_buffers_slowly(const Call& call) {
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
      return show_vector(call[1], call[2]);
    case SYS_sendmsg:
    case SYS_recvmsg:
      if (const msghdr* message = call[1]; plausible(message)) {
        show_vector(message->msg_iov, message->msg_iovlen);
      }
      return;
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_fsetxattr:
    case SYS_getxattr:
    case SYS_lgetxattr:
    case SYS_fgetxattr:
      return show_bytes(call[2], call[3]);
    default:
      return;
  }
}

}  // namespace arckfs_internal::preload
