#include "admin/storage/copies.h"

#include <linux/fs.h>
#include <sys/xattr.h>

#include <fstream>
#include <span>

#include "controller/core/journal/tables.h"
#include "corestate/base/hash.h"

namespace arckfs_internal::admin {
namespace {

// The attribute's name ends with the count. It is in the name because `cp -a` would overwrite a
// value with the copy's.
constexpr std::string_view kCountPrefix = "user.arckfs.count.";

// Identifies a file or a DAX namespace, in a way that survives a rename and a reboot.
uint64_t identity_of(int fd, const Device& device) {
  if (device.is_raw()) {
    std::string uuid;
    std::getline(std::ifstream(device.folder() + "/../uuid"), uuid);
    return checksum(uuid.data(), uuid.size()) | 1;
  }
  struct statx info {};
  statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &info);
  uint64_t generation = 0;
  ioctl(fd, FS_IOC_GETVERSION, &generation);
  // A disk's number may change at a reboot, so it stands in only for what else is missing.
  const uint64_t birth =
      (info.stx_mask & STATX_BTIME) != 0
          ? info.stx_btime.tv_sec * kNanosecondsPerSecond + info.stx_btime.tv_nsec
      : generation == 0 ? join_halves(info.stx_dev_minor, info.stx_dev_major)
                        : 0;
  const std::array<uint64_t, 3> facts{info.stx_ino, generation, birth};
  return checksum(&facts, sizeof facts) | 1;
}

// Calls visit(name, count) for each of the file's counts.
template <typename Visit>
void for_each_count(int fd, Visit visit) {
  std::string names(std::max<ssize_t>(flistxattr(fd, nullptr, 0), 0), '\0');
  if (names.empty() || flistxattr(fd, names.data(), names.size()) < 0) return;
  for (size_t at = 0; at < names.size(); at += std::strlen(&names[at]) + 1) {
    if (!std::string_view(&names[at]).starts_with(kCountPrefix)) continue;
    visit(&names[at], std::strtoull(&names[at + kCountPrefix.size()], nullptr, 10));
  }
}

// Repeats the pool's count in an extended attribute, if the file system allows. The count must be
// durable already, so that no crash leaves the attribute ahead of it.
Status count_in_file(const Storage& storage, const Medium& pool) {
  if (pool.failed() || storage.device(0).is_raw()) return written(pool);
  const int fd = storage.files()[0].fd.get();
  const uint64_t count = service_record(pool.base()).count;
  fsetxattr(fd, (std::string(kCountPrefix) + std::to_string(count)).c_str(), "", 0, 0);
  for_each_count(fd, [&](const char* name, uint64_t other) {
    if (other != count) fremovexattr(fd, name);
  });
  return kOk;
}

uint64_t& last_count(const Medium& pool, const arckfs_geometry& geometry) {
  return reinterpret_cast<arckfs_last_line*>(pool.base() + geometry.pages * kPageBytes)[-1].count;
}

arckfs_tables tables_of(const Storage& storage) {
  arckfs_tables tables{};
  arckfs_tables_locate(&tables, nullptr, storage.base(), &storage.geometry());
  return tables;
}

uint64_t verdicts_and_clients(const Storage& storage) {
  const arckfs_state& state = *tables_of(storage).state;
  return state.verifications + state.last_serial;
}

int64_t latest_mtime_ns(const Storage& storage) {
  int64_t latest = 0;
  for (const DeviceFile& file : storage.files()) {
    struct stat info {};
    fstat(file.fd.get(), &info);
    latest = std::max(latest, info.st_mtim.tv_sec * kNanosecondsPerSecond + info.st_mtim.tv_nsec);
  }
  return latest;
}

}  // namespace

Whereabouts Whereabouts::of(const Storage& storage) {
  const int fd = storage.files()[0].fd.get();
  Whereabouts here{identity_of(fd, storage.device(0)), 0};
  for_each_count(fd,
                 [&](const char*, uint64_t count) { here.count = std::max(here.count, count); });
  return here;
}

bool is_in_use(const Medium& pool) { return service_record(pool.base()).count % 2 != 0; }

bool is_live_copy(const Medium& pool, const arckfs_geometry& geometry, Whereabouts here) {
  const arckfs_service_record& record = service_record(pool.base());
  const uint64_t last = last_count(pool, geometry);
  if (!is_in_use(pool)) return last != record.count;
  // A crash in count_stop() leaves the last count one ahead.
  return record.identity != here.identity || here.count > record.count || last > record.count + 1;
}

// Stores to the record's one line arrive in order.
void count_opening(Medium& pool, const arckfs_geometry& geometry, Whereabouts here, bool is_copy) {
  arckfs_service_record& record = service_record(pool.base());
  const uint64_t count = (std::max(record.count, here.count) + 1) | 1;
  pool.store(record.copied,
             is_copy ? controller::kMarkedAsCopy : record.copied & controller::kMarkedAsCopy);
  pool.store(record.identity, here.identity);
  pool.store(record.count, count);
  pool.fence();  // or a crash could leave a stopped pool whose two counts differ
  pool.store(last_count(pool, geometry), count);
}

void count_stop(Medium& pool, const arckfs_geometry& geometry) {
  uint64_t& count = service_record(pool.base()).count;
  pool.store(last_count(pool, geometry), count + 1);
  pool.fence();  // or a crash could leave a stopped pool whose two counts differ
  pool.store(count, count + 1);
  pool.fence();
}

Origin origin_of(const Storage& storage) {
  const Medium pool = storage.pool_medium();
  const Whereabouts here = Whereabouts::of(storage);
  if (is_live_copy(pool, storage.geometry(), here)) return Origin::kLiveCopy;
  const arckfs_service_record& record = service_record(pool.base());
  if ((record.copied & controller::kAwaitingCheck) != 0) return Origin::kUnknown;
  // A DAX device never has the attribute.
  if (storage.device(0).is_raw()) return Origin::kOriginal;
  if (is_in_use(pool)) return here.count == 0 ? Origin::kUnknown : Origin::kOriginal;
  // With no count in the pool, only its table of clients shows that it was left in use.
  const std::span clients(tables_of(storage).clients, storage.geometry().client_count);
  return record.count == 0 && std::ranges::any_of(clients, &arckfs_client_record::serial)
             ? Origin::kUnknown
             : Origin::kOriginal;
}

Status note_unknown_origin(const Storage& storage) {
  Medium pool = storage.pool_medium();
  uint64_t& copied = service_record(pool.base()).copied;
  pool.store(copied, copied | controller::kAwaitingCheck);
  pool.fence();
  return written(pool);
}

bool has_live_copy_mark(const Storage& storage) {
  return (service_record(storage.base()).copied & controller::kMarkedAsCopy) != 0;
}

Status note_repaired(const Storage& storage) {
  Medium pool = storage.pool_medium();
  pool.store(service_record(pool.base()).copied, uint64_t{0});
  return note_opened(storage);
}

Status note_opened(const Storage& storage, bool is_copy) {
  Medium pool = storage.pool_medium();
  count_opening(pool, storage.geometry(), Whereabouts::of(storage), is_copy);
  return count_in_file(storage, pool);
}

// A writer asks the verifier for nothing while it keeps its lease. On a disk its stores move the
// file's mtime, which lets an idle disk sleep. In memory they do not, so the lease stands for them.
bool UseCounter::may_have_changed() const {
  if (verdicts_and_clients(storage_) != verdicts_and_clients_) return true;
  if (storage_.device(0).native() == Persistence::kMsync) {
    return latest_mtime_ns(storage_) != mtime_ns_;
  }
  const arckfs_tables tables = tables_of(storage_);
  return std::ranges::any_of(std::span(tables.leases, tables.lease_count),
                             &arckfs_lease_record::inode);
}

void UseCounter::tick() {
  const int64_t now = now_ns(CLOCK_MONOTONIC);
  if (now - looked_ns_ < kNanosecondsPerSecond) return;
  looked_ns_ = now;
  if (!may_have_changed()) return;
  static_cast<void>(note_opened(storage_));  // a failure stops the pool by itself
  verdicts_and_clients_ = verdicts_and_clients(storage_);
  mtime_ns_ = latest_mtime_ns(storage_);
}

Status note_stopped(const Storage& storage) {
  Medium pool = storage.pool_medium();
  if (pool.failed() || !is_in_use(pool)) return written(pool);
  // Times and mapped stores are still in the cache, and the next opener will trust that.
  RETURN_IF_FAILED(storage.sync_files());
  count_stop(pool, storage.geometry());
  return count_in_file(storage, pool);
}

}  // namespace arckfs_internal::admin
