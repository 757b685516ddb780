#include "admin/storage/write_errors.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace arckfs_internal::admin {
namespace {

// False if the disk cannot be read, or only through the cache.
bool read_directly(int fd, std::byte* to, off_t offset) {
  const int flags = fcntl(fd, F_GETFL);
  if (fcntl(fd, F_SETFL, flags | O_DIRECT) != 0) return false;
  const bool read = pread(fd, to, kHugePageBytes, offset) == kHugePageBytes;
  fcntl(fd, F_SETFL, flags);
  return read;
}

// Writing only what differs needs no room for the cached zeros of a thin disk.
Result<uint64_t> save_cache_of(int fd, const Device& device) {
  const Mapping buffers = Mapping::of_zeros(2 * kHugePageBytes);
  if (buffers.base() == nullptr) return Failure{ENOMEM, "out of memory"};
  std::byte* const on_disk = buffers.base();
  std::byte* const in_cache = on_disk + kHugePageBytes;
  uint64_t saved = 0;
  for (uint64_t start = 0; start < device.bytes(); start += kHugePageBytes) {
    std::array<unsigned char, kHugePageBytes / kPageBytes> cached{};
    if (mincore(device.base() + start, kHugePageBytes, cached.data()) != 0) cached.fill(1);
    if (std::ranges::none_of(cached, [](unsigned char page) { return (page & 1) != 0; })) continue;
    const bool compares = read_directly(fd, on_disk, static_cast<off_t>(start));
    for (uint64_t at = 0; at < kHugePageBytes; at += kPageBytes) {
      const auto offset = static_cast<off_t>(start + at);
      if ((cached[at / kPageBytes] & 1) == 0) continue;
      if (pread(fd, in_cache, kPageBytes, offset) != kPageBytes) {
        return system_failure("cannot read the pool");
      }
      if (compares && std::memcmp(in_cache, on_disk + at, kPageBytes) == 0) continue;
      if (pwrite(fd, in_cache, kPageBytes, offset) != kPageBytes) {
        return system_failure("cannot write to the pool");
      }
      saved += compares ? 1 : 0;
    }
  }
  return saved;
}

// A file with `dax` has no page cache.
bool is_cached(const Storage& storage) {
  return storage.persistence() == Persistence::kMsync &&
         storage.device(0).native() == Persistence::kMsync;
}

}  // namespace

std::optional<std::string> describe_write_error(const Storage& storage) {
  const uint32_t error = load_once(service_record(storage.base()).write_error);
  if (error == 0) return {};
  return "a write to its disk failed (" + errno_failure(static_cast<int>(error)).cause + ")";
}

Status read_from_disk(const Storage& storage) {
  if (!is_cached(storage)) return kOk;
  // Only clean pages that nobody has mapped are dropped.
  RETURN_IF_FAILED(storage.sync_files());
  for (const Window& window : storage.windows()) madvise(window.at, window.bytes, MADV_DONTNEED);
  for (const DeviceFile& file : storage.files()) {
    posix_fadvise(file.fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
  RETURN_IF_FAILED(save_cache(storage));  // what some other process keeps mapped
  return kOk;
}

Result<uint64_t> save_cache(const Storage& storage) {
  uint64_t total = 0;
  for (uint32_t number = 0; is_cached(storage) && number < storage.files().size(); ++number) {
    const int fd = storage.files()[number].fd.get();
    fdatasync(fd);  // this takes any old error, whose pages are about to be found
    Result<uint64_t> saved = save_cache_of(fd, storage.device(number));
    if (!saved.ok()) return about_device(storage.files(), number, saved.failure());
    total += *saved;
  }
  RETURN_IF_FAILED(storage.sync_files());
  return total;
}

Status forget_errors(const Storage& storage) {
  arckfs_service_record& record = service_record(storage.base());
  if (record.write_error == 0 && record.store_error == 0) return kOk;
  if (!populate(&record, sizeof record)) return write_failure(ENOSPC);
  // No Medium stores while the record stands.
  store_once(record.write_error, 0);
  store_once(record.store_error, 0);
  Medium pool = storage.pool_medium();
  if (FileSync* const sync = pool.file_sync()) sync->resume();
  pool.take_over(&record, sizeof record, false);
  pool.fence();
  return written(pool);
}

}  // namespace arckfs_internal::admin
