#include "admin/migrate/migrate.h"

#include "controller/hosted/platform.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::admin {
namespace {

constexpr size_t kOldClientBytes = 1024 * sizeof(arckfs_client_record);
static_assert(kOldClientBytes == ARCKFS_JOURNAL_PAGES * kPageBytes);

}  // namespace

Status restore_layout(arckfs_superblock& superblock) {
  if (is_current(superblock)) return kOk;
  arckfs_geometry& geometry = superblock.geometry;
  std::swap(geometry.clients, geometry.journal);
  geometry.journal_pages = geometry.bitmaps - geometry.journal;
  geometry.backlog = geometry.backlog_pages = geometry.client_count = 0;
  // The checksum is that of the layout on the medium.
  if (is_intact(superblock)) return kOk;
  return Failure{EUCLEAN, "the superblock describes an impossible pool"};
}

Result<arckfs_superblock> migrate(std::byte* base, const arckfs_superblock& old, Persistence mode,
                                  bool for_repair) {
  if (is_current(old)) return old;
  Pool pool(base, old.geometry, mode);
  arckfs_tables tables{};
  if (arckfs_tables_open(&tables, controller::as_medium(pool), base, &old.geometry) != 0) {
    if (!for_repair) return Failure{EUCLEAN, "the pool's journal is damaged"};
    pool.store(tables.state->journal, ARCKFS_JOURNAL_REPAIRING);
  }
  arckfs_superblock current = old;
  current.version = ARCKFS_FORMAT_VERSION;
  ARCKFS_CHECK(lay_out_tables(current.geometry));
  ++current.sequence;
  current.checksum = superblock_checksum(current);

  // The old journal is empty, so these stores mean nothing until the superblock is replaced.
  std::byte* const clients = &pool.at(PageNumber{current.geometry.clients});
  pool.copy(clients, tables.clients, kOldClientBytes);
  pool.zero(clients + kOldClientBytes,
            current.geometry.client_count * sizeof(arckfs_client_record) - kOldClientBytes);
  replace_superblocks(pool, current);
  RETURN_IF_FAILED(written(pool));
  return current;
}

}  // namespace arckfs_internal::admin
