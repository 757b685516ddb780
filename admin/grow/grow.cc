// The controller's area is copied to the new end of the pool, with a verdict in its journal that
// zeroes the old one. One store to a superblock then makes it count.
#include "admin/grow/grow.h"

#include <fcntl.h>

#include "admin/mkfs/blank.h"
#include "admin/open/opening.h"
#include "admin/storage/copies.h"
#include "admin/storage/shutdowns.h"
#include "verifier/engine.h"

namespace arckfs_internal::admin {
namespace {

// Recovers the pool, so that its tables of clients and leases are empty and need not be moved.
Status settle_everything(const Storage& storage) {
  auto engine = VALUE_OR_RETURN(
      verifier::Engine::open(storage.base(), storage.geometry(), storage.persistence()));
  RETURN_IF_FAILED(engine->recover());
  const std::span clients(engine->tables().clients, storage.geometry().client_count);
  if (std::ranges::none_of(clients, &arckfs_client_record::serial)) return kOk;
  return Failure{EUCLEAN, "the pool cannot be recovered; run 'arckfs fsck --repair'"};
}

Status extend_each(const Storage& storage, uint64_t wanted, arckfs_geometry& geometry) {
  const DeviceFiles& files = storage.files();
  for (uint32_t number = 0; number < files.size(); ++number) {
    const uint64_t present = device_bytes(geometry, number);
    if (wanted != 0 && (wanted & -kHugePageBytes) <= present) continue;
    Result<uint64_t> bytes = size_for(files[number].fd.get(), wanted);
    if (!bytes.ok()) return about_device(files, number, bytes.failure());
    if (*bytes > present && !extend_geometry(geometry, number, *bytes)) {
      return Failure{EFBIG, "too large: a pool must be under 16 TiB, in at most 64 parts"};
    }
  }
  if (geometry.pages != storage.geometry().pages) return kOk;
  return Failure{ERANGE, "it has " + in_mebibytes(device_bytes(geometry, 0)) +
                             " already, and a pool cannot shrink"};
}

DeviceFiles duplicate(const DeviceFiles& files) {
  DeviceFiles copies;
  for (const auto& [path, fd] : files) {
    copies.push_back({path, Descriptor(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0))});
  }
  return copies;
}

}  // namespace

Result<arckfs_superblock> plan_growth(const arckfs_superblock& old, arckfs_geometry extended) {
  if (!lay_out_tables(extended) || extended.state < old.geometry.pages) {
    const uint64_t tables = (extended.pages - extended.state) * kPageBytes;
    return Failure{ERANGE,
                   "too small a step: the last device to grow must gain room for new "
                   "tables, which is over " +
                       in_mebibytes(tables)};
  }
  arckfs_superblock grown = old;
  grown.geometry = extended;
  ++grown.sequence;
  grown.checksum = superblock_checksum(grown);
  return grown;
}

Status grow_memory(std::byte* base, const arckfs_geometry& old, const arckfs_superblock& grown,
                   Persistence mode) {
  const arckfs_geometry& geometry = grown.geometry;
  Pool pool(base, geometry, mode);
  const auto move = [&](uint32_t to, uint32_t from, uint64_t bytes) {
    pool.copy(&pool.at(PageNumber{to}), &pool.at(PageNumber{from}), bytes);
  };
  move(geometry.state, old.state, sizeof(arckfs_state));
  move(geometry.owners, old.owners, old.state * sizeof(arckfs_owner));
  move(geometry.inodes, old.inodes, old.state * sizeof(arckfs_inode_record));
  for (uint32_t map = 0; map < ARCKFS_BITMAPS; ++map) {
    move(geometry.bitmaps + map * geometry.bitmap_pages, old.bitmaps + map * old.bitmap_pages,
         old.state / 8);
  }
  uint64_t count = 0;
  for (uint32_t page = old.state; page < old.pages; ++count) {
    const auto pages = static_cast<uint16_t>(std::min<uint32_t>(old.pages - page, UINT16_MAX));
    const arckfs_journal_record record{ARCKFS_DO_FREE, 0, pages, page, 0};
    pool.copy(&pool.at<arckfs_journal_record>(PageNumber{geometry.journal}) + count, &record,
              sizeof record);
    page += pages;
  }
  pool.store(pool.at<arckfs_state>(PageNumber{geometry.state}).journal, count);

  replace_superblocks(pool, grown);
  if (pool.failed()) return written(pool);
  return VALUE_OR_RETURN(verifier::Engine::open(base, geometry, mode))->recover();
}

Result<Grown> grow_pool(const std::string& path, const GrowOptions& options) {
  Storage old = VALUE_OR_RETURN(open_out_of_service(path));
  RETURN_IF_FAILED(refuse_features(old.superblock().compatible));
  RETURN_IF_FAILED(settle_everything(old));

  arckfs_geometry geometry = old.geometry();
  Blanks blanks(duplicate(old.files()));
  Status planned = options.more_devices.empty() ? extend_each(old, options.bytes, geometry) : kOk;
  for (const std::string& device : options.more_devices) {
    if (planned.ok()) planned = blanks.add(device, options.bytes, options.force, geometry);
  }
  Result<arckfs_superblock> grown =
      planned.ok() ? plan_growth(old.superblock(), geometry) : planned.failure();
  if (!grown.ok()) {
    static_cast<void>(close_storage(old));
    return grown.failure();
  }

  for (uint32_t number = 0; number < old.files().size(); ++number) {
    const uint64_t kept = device_bytes(old.geometry(), number);
    const uint64_t bytes = device_bytes(geometry, number);
    const Status extended =
        bytes > kept ? extend_with_zeros(old.files()[number].fd.get(), kept, bytes) : kOk;
    if (!extended.ok()) return about_device(old.files(), number, extended.failure());
  }
  struct stat first {};
  if (fstat(old.files()[0].fd.get(), &first) != 0) return system_failure("cannot examine the pool");
  Storage storage = VALUE_OR_RETURN(blanks.prepare(*grown, first.st_mode & ACCESSPERMS));
  RETURN_IF_FAILED(mark_in_use(storage));
  RETURN_IF_FAILED(blanks.publish(storage));
  RETURN_IF_FAILED(grow_memory(storage.base(), old.geometry(), *grown, storage.persistence()));
  RETURN_IF_FAILED(note_stopped(storage));
  RETURN_IF_FAILED(mark_stopped(storage));
  return Grown{pool_bytes(old.superblock()), pool_bytes(*grown)};
}

}  // namespace arckfs_internal::admin
