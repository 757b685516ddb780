// Calls on the contents of an open file.
#include "frontends/intercept/calls/io_buffers.h"
#include "frontends/intercept/calls/size_limit.h"
#include "frontends/intercept/dispatch/parent_listing.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// For calls whose remaining arguments libarckfs takes as they are.
template <auto kFunction, size_t... kIndices>
long forward(Call& call) {
  return on_descriptor(call[0],
                       [&](FileRef& file) { return kFunction(file.get(), call[kIndices]...); });
}

// The same where the first of them is a buffer, the second its size, and any third the offset.
template <Direction kDirection, auto kFunction, size_t... kOffsetIndex>
[[gnu::flatten]] long with_buffer(Call& call) {
  return on_descriptor(call[0], [&](FileRef& file) {
    const off_t offset = sizeof...(kOffsetIndex) != 0 ? call.arguments[3] : kAtOwnOffset;
    const auto [start, bytes] = usable_buffer(kDirection, file.get(), {call[1], call[2]}, offset);
    return kFunction(file.get(), start, bytes, call[kOffsetIndex]...);
  });
}

long list_directory(Call& call) {
  if (!descriptors().claims(call[0])) return has_climbed_out ? list_after_climbing(call) : kPass;
  return on_descriptor(call[0], [&](FileRef& file) {
    return list_into(file.get(), call[1], static_cast<unsigned>(call[2]));
  });
}

// What a call with several buffers takes after them.
enum class Takes : uint8_t { kNothing, kOffset, kOffsetAndFlags };

template <Direction kDirection, Takes kTakes>
long with_vector(Call& call) {
  constexpr auto kFunction = kDirection == Direction::kRead ? arckfs_preadv : arckfs_pwritev;
  return on_descriptor(call[0], [&](FileRef& file) -> long {
    const off_t offset = kTakes != Takes::kNothing ? call.arguments[3] : kAtOwnOffset;
    if (kTakes == Takes::kOffset && offset < 0) return -EINVAL;
    const UsableBuffers buffers(kDirection, file.get(), call[1], call[2], offset);
    return kFunction(file.get(), buffers.parts(), buffers.count(), offset,
                     kTakes == Takes::kOffsetAndFlags ? call.integer(5) : 0);
  });
}

template <Handler kWrite>
long writing(Call& call) {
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
    {SYS_read, with_buffer<Direction::kRead, arckfs_read>},
    {SYS_write, writing<with_buffer<Direction::kWrite, arckfs_write>>},
    {SYS_pread64, with_buffer<Direction::kRead, arckfs_pread, 3>},
    {SYS_pwrite64, writing<with_buffer<Direction::kWrite, arckfs_pwrite, 3>>},
    {SYS_readv, with_vector<Direction::kRead, Takes::kNothing>},
    {SYS_writev, writing<with_vector<Direction::kWrite, Takes::kNothing>>},
    {SYS_preadv, with_vector<Direction::kRead, Takes::kOffset>},
    {SYS_pwritev, writing<with_vector<Direction::kWrite, Takes::kOffset>>},
    {SYS_preadv2, with_vector<Direction::kRead, Takes::kOffsetAndFlags>},
    {SYS_pwritev2, writing<with_vector<Direction::kWrite, Takes::kOffsetAndFlags>>},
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
