#include "admin/storage/map_storage.h"

#include "admin/migrate/migrate.h"
#include "controller/rendezvous/node.h"
#include "controller/rendezvous/stop.h"

namespace arckfs_internal::admin {

// Whoever had the first device a moment ago may still be closing the others.
bool lock_device(const DeviceFile& device) {
  for (int tries = 0; tries < 1000; ++tries, sleep_ns(1'000'000)) {
    if (hosted::try_lock(device.fd.get(), F_WRLCK, hosted::kVerifierLock)) return true;
  }
  return false;
}

Result<Storage> map_storage(const hosted::PoolFile& pool, bool lock) {
  auto superblock = VALUE_OR_RETURN(read_superblock(pool.fd.get()));
  if (!std::ranges::equal(superblock->uuid, pool.superblock->uuid)) {
    return Failure{ESTALE, "the pool has been replaced"};
  }
  RETURN_IF_FAILED(restore_layout(*superblock));
  DeviceFiles files = VALUE_OR_RETURN(open_devices(pool.path, pool.fd.get(), *superblock));
  for (size_t number = 1; lock && number < files.size(); ++number) {
    if (lock_device(files[number])) continue;
    return about_device(files, number, {EBUSY, "it is in use, beside a copy of the first device"});
  }
  return Storage::map(std::move(files), *superblock);
}

Result<Storage> map_out_of_service(const std::string& path) {
  hosted::PoolFile pool = VALUE_OR_RETURN(hosted::PoolFile::open(controller::medium_of(path)));
  RETURN_IF_FAILED(controller::take_out_of_service(pool.path, pool.fd));
  return map_storage(pool, true);
}

}  // namespace arckfs_internal::admin
