#include "admin/mkfs/mkfs.h"

#include <sys/random.h>

#include "admin/mkfs/blank.h"
#include "admin/storage/shutdowns.h"
#include "controller/hosted/platform.h"
#include "controller/rendezvous/user_namespace.h"
#include "verifier/settle/directory_edit.h"

namespace arckfs_internal::admin {
namespace {

// Those who can open the pool can use its root. If that is everyone, it is sticky, like /tmp.
mode_t root_mode(mode_t pool_mode) {
  return S_IFDIR | 0755 | (pool_mode & (S_IWGRP | S_IWOTH)) |
         ((pool_mode & S_IWOTH) != 0 ? S_ISVTX : 0);
}

// This process's user and group, as a pool holds them.
Result<std::pair<uint32_t, uint32_t>> maker() {
  const controller::UserNamespace* const space = controller::UserNamespace::current();
  if (space == nullptr) return std::pair(geteuid(), getegid());
  if (!space->refusal.empty()) return Failure{EPERM, space->refusal};
  const std::pair ids(space->users.to_outside(geteuid()), space->groups.to_outside(getegid()));
  if (ids.first != ARCKFS_NO_ID && ids.second != ARCKFS_NO_ID) return ids;
  return Failure{EOVERFLOW, "this process's user or group is not mapped in its user namespace"};
}

}  // namespace

arckfs_superblock new_superblock(const arckfs_geometry& geometry, Persistence asked) {
  arckfs_superblock superblock{};
  superblock.version = ARCKFS_FORMAT_VERSION;
  superblock.persistence = static_cast<uint32_t>(asked);
  superblock.geometry = geometry;
  ARCKFS_CHECK(getentropy(superblock.uuid, sizeof superblock.uuid) == 0);
  superblock.checksum = superblock_checksum(superblock);
  return superblock;
}

void format_memory(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                   mode_t pool_mode) {
  Pool pool(base, superblock.geometry, mode);
  arckfs_tables tables{};
  ARCKFS_CHECK(
      arckfs_tables_open(&tables, controller::as_medium(pool), base, &superblock.geometry) == 0);
  verifier::SoleLedger ledger(pool, tables);
  verifier::Verdict verdict(ledger);
  const auto [uid, gid] = *maker();
  verifier::make_directory(verdict, pool.root(), {root_mode(pool_mode), uid, gid}, pool.root());
  for (const uint64_t& half : tables.state->secret) verdict.store(half, arckfs_random());
  verdict.commit();

  Superblocks& copies = *reinterpret_cast<Superblocks*>(base);
  for (arckfs_superblock& copy : copies) pool.copy(&copy, &superblock, sizeof copy);
  pool.fence();  // it is no pool until one store makes it a whole one
  for (arckfs_superblock& copy : copies) pool.store(copy.magic, ARCKFS_MAGIC);
  pool.fence();
}

Result<Formatted> format_pool(const std::string& path, const FormatOptions& options) {
  if (struct stat info{}; options.persistence == Persistence::kMsync &&
                          stat(path.c_str(), &info) == 0 && is_dax_device(info)) {
    return Failure{EMEDIUMTYPE, "a DAX device has no msync; choose another persistence"};
  }
  RETURN_IF_FAILED(maker());
  Blanks blanks;
  arckfs_geometry geometry{};
  std::vector<std::string> paths = options.more_devices;
  paths.insert(paths.begin(), path);
  for (const std::string& device : paths) {
    RETURN_IF_FAILED(blanks.add(device, options.bytes, options.force, geometry));
  }
  if (!lay_out_tables(geometry)) {
    return Failure{ENOSPC, "the last device must hold the pool's tables, of " +
                               in_mebibytes((geometry.pages - geometry.state) * kPageBytes) +
                               "; name the largest last"};
  }
  Storage storage =
      VALUE_OR_RETURN(blanks.prepare(new_superblock(geometry, options.persistence), options.mode));
  RETURN_IF_FAILED(mark_in_use(storage));
  format_memory(storage.base(), storage.superblock(), storage.persistence(), options.mode);
  RETURN_IF_FAILED(mark_stopped(storage));
  RETURN_IF_FAILED(blanks.publish(storage));
  const bool maps_pages = std::ranges::all_of(storage.files(), [](const DeviceFile& device) {
    return mapping_unit(device.fd.get()) == kPageBytes;
  });
  return Formatted{pool_bytes(storage.superblock()), storage.persistence(), storage.emulated(),
                   maps_pages};
}

}  // namespace arckfs_internal::admin
