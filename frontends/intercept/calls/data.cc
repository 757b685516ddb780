// Calls on the contents of an open file.
#include "frontends/intercept/calls/size_limit.h"
#include "frontends/intercept/dispatch/mapped_buffers.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// For calls whose remaining arguments libarckfs takes as they are.
template <auto kFunction, size_t... kIndices>
long forward(Call& call) {
  return on_descriptor(call[0],
                       [&](FileRef& file) { return kFunction(file.get(), call[kIndices]...); });
}

// The same where the first of them is a buffer, and the second its size.
template <auto kFunction, size_t... kIndices>
long with_buffer(Call& call) {
  if (!plausible(call[1])) [[unlikely]] {
    return on_descriptor(call[0], [&](FileRef& file) {
      return kFunction(file.get(), nullptr, call[2], call[kIndices]...);
    });
  }
  return forward<kFunction, 1, 2, kIndices...>(call);
}

long list_directory(Call& call) {
  call.arguments[2] = static_cast<unsigned>(call[2]);
  return with_buffer<arckfs_readdir>(call);
}

template <auto kFunction, bool kHasOffset>
long with_vector(Call& call) {
  return on_descriptor(call[0], [&](FileRef& file) {
    const off_t offset = kHasOffset ? call.arguments[3] : -1;
    return kHasOffset && offset < 0 ? -EINVAL : kFunction(file.get(), call[1], call[2], offset, 0);
  });
}

template <long (*kWrite)(Call&)>
long writing(Call& call) {
  if (pool.mount_device() != 0) [[unlikely]] {
    on_descriptor(call[0], [&](FileRef& /*file*/) {
      touch_buffers(call);
      return 0;
    });
  }
  return has_size_limit() ? write_within_limit(call) : kWrite(call);
}

template <Handler kResize>
long growing(Call& call) {
  const long refusal = has_size_limit() ? check_resize_limit(call) : kPass;
  return refusal != kPass ? refusal : kResize(call);
}

// Data is durable already, and there is no cache to fill, so these have only arguments to check.
long done_if(Call& call, bool valid) {
  return on_open_descriptor(call[0], [&](FileRef& /*file*/) { return valid ? 0 : -EINVAL; });
}

long sync_pool(Call& call) {
  return on_open_descriptor(call[0], [](FileRef& /*file*/) { return arckfs_sync(pool.fs()); });
}

// Other processes may have stored to mappings, so even one that has not used the pool attaches.
long sync_everything(Call& /*call*/) {
  const Section section;
  if (pool.attach() == 0) arckfs_sync(pool.fs());
  return kPass;
}

long sync_range(Call& call) {
  constexpr int kKnown =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  const off_t offset = call[1];
  const off_t bytes = call[2];
  return done_if(call, offset >= 0 && bytes >= 0 && bytes <= INT64_MAX - offset &&
                           (call.integer(3) & ~kKnown) == 0);
}

long advise(Call& call) {
  const int advice = call[3];
  return done_if(call, call.arguments[1] >= 0 && call.arguments[2] >= 0 && advice >= 0 &&
                           advice <= POSIX_FADV_NOREUSE);
}

long read_ahead(Call& call) {
  return on_open_descriptor(call[0], [&](FileRef& file) {
    const int access = arckfs_get_flags(file.get()) & O_ACCMODE;
    if (access != O_RDONLY && access != O_RDWR) return -EBADF;
    struct stat status {};
    if (const int error = arckfs_fstat(file.get(), &status); error < 0) return error;
    return S_ISREG(status.st_mode) && call.arguments[1] >= 0 && call.arguments[2] >= 0 ? 0
                                                                                       : -EINVAL;
  });
}

ROUTES kDataRoutes = std::to_array<Route>({
    {SYS_read, with_buffer<arckfs_read>},
    {SYS_write, writing<with_buffer<arckfs_write>>},
    {SYS_pread64, with_buffer<arckfs_pread, 3>},
    {SYS_pwrite64, writing<with_buffer<arckfs_pwrite, 3>>},
    {SYS_readv, with_vector<arckfs_preadv, false>},
    {SYS_writev, writing<with_vector<arckfs_pwritev, false>>},
    {SYS_preadv, with_vector<arckfs_preadv, true>},
    {SYS_pwritev, writing<with_vector<arckfs_pwritev, true>>},
    {SYS_preadv2, with_buffer<arckfs_preadv, 3, 5>},
    {SYS_pwritev2, writing<with_buffer<arckfs_pwritev, 3, 5>>},
    {SYS_getdents64, list_directory},
    {SYS_lseek, forward<arckfs_lseek, 1, 2>},
    {SYS_ftruncate, growing<forward<arckfs_ftruncate, 1>>},
    {SYS_fallocate, growing<forward<arckfs_fallocate, 1, 2, 3>>},
    {SYS_fsync, forward<arckfs_fsync>},
    {SYS_syncfs, sync_pool},
    {SYS_sync, sync_everything},
    {SYS_fdatasync, forward<arckfs_fsync>},
    {SYS_sync_file_range, sync_range},
    {SYS_fadvise64, advise},
    {SYS_readahead, read_ahead},
});

}  // namespace

}  // namespace arckfs_internal::preload
