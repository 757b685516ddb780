#include "frontends/intercept/dispatch/mapped_buffers.h"

#include <sys/socket.h>

#include <climits>

namespace arckfs_internal::preload {
namespace {

void show_bytes(const void* at, size_t bytes) {
  const libfs::Span span = libfs::pages_around(at, bytes);
  if (!libfs::covered_regions.meet(span)) return;
  const Section section;
  libfs::show_regions(span, libfs::Showing::kAll);
}

void touch_bytes(const void* at, size_t bytes) {
  const libfs::Span span = libfs::pages_around(at, plausible(at) && bytes <= INT_MAX ? bytes : 0);
  for (uintptr_t page = span.from; bytes != 0 && page < span.to; page += kPageBytes) {
    static_cast<void>(*from_word<const volatile char*>(static_cast<long>(page)));
  }
}

using Visit = void (*)(const void* at, size_t bytes);

void for_each_part(const iovec* parts, size_t count, Visit visit) {
  if (!plausible(parts) || count > IOV_MAX) return;
  for (const iovec& part : std::span(parts, count)) visit(part.iov_base, part.iov_len);
}

void for_each_buffer(const Call& call, Visit visit) {
  switch (call.number) {
    case SYS_read:
    case SYS_write:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_getdents64:
    case SYS_sendto:
    case SYS_recvfrom:
      return visit(call[1], call[2]);
    case SYS_readv:
    case SYS_writev:
    case SYS_preadv:
    case SYS_pwritev:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_vmsplice:
      return for_each_part(call[1], call[2], visit);
    case SYS_sendmsg:
    case SYS_recvmsg:
      if (const msghdr* message = call[1]; plausible(message)) {
        for_each_part(message->msg_iov, message->msg_iovlen, visit);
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
      for (size_t i = 0; i < call.arguments.size(); ++i) visit(call[i], kPageBytes);
  }
}

}  // namespace

void show_buffers_slowly(const Call& call) { for_each_buffer(call, show_bytes); }

void touch_buffers(const Call& call) { for_each_buffer(call, touch_bytes); }

}  // namespace arckfs_internal::preload
