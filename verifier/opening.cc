#include "verifier/opening.h"

#include "controller/hosted/stop.h"
#include "controller/node.h"

namespace arckfs_internal {
namespace {

// Whoever had the first device a moment ago may still be closing the others.
bool lock_device(const DeviceFile& device) {
  for (int tries = 0; tries < 1000; ++tries, hosted::sleep_ns(1'000'000)) {
    if (hosted::try_lock(device.fd.get(), F_WRLCK, hosted::kVerifierLock)) return true;
  }
  return false;
}

}  // namespace

Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock) {
  Result<std::unique_ptr<arckfs_superblock>> superblock = read_superblock(pool.fd.get());
  if (!superblock.ok()) return superblock.failure();
  if (!std::ranges::equal((*superblock)->uuid, pool.superblock->uuid)) {
    return Failure{ESTALE, "the pool has been replaced"};
  }
  Result<DeviceFiles> files = open_devices(pool.path, pool.fd.get(), **superblock);
  if (!files.ok()) return files.failure();
  for (size_t number = 1; lock && number < files->size(); ++number) {
    if (lock_device((*files)[number])) continue;
    return about_device(*files, number, {EBUSY, "it is in use, beside a copy of the first device"});
  }
  Result<Storage> storage = Storage::map(std::move(*files), **superblock);
  if (!storage.ok() || !lock) return storage;
  if (Status begun = storage->begin_session(); !begun.ok()) return begun.failure();
  return storage;
}

Result<Storage> open_out_of_service(const std::string& path) {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(medium_of(path));
  if (!pool.ok()) return pool.failure();
  if (Result<bool> stopped = take_out_of_service(pool->path, pool->fd); !stopped.ok()) {
    return stopped.failure();
  }
  return open_storage(*pool);
}

}  // namespace arckfs_internal
