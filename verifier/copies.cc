#include "verifier/copies.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <fstream>

#include "corestate/hash.h"

namespace arckfs_internal {
namespace {

// The count follows. It is in the name because `cp -a` would overwrite a value with the copy's.
constexpr std::string_view kCountPrefix = "user.arckfs.count.";

// The same after a rename or a reboot, and different in any other file or namespace.
uint64_t place_of(int fd, const Device& device) {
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

// Once the pool's own count is durable, so that no crash leaves the file's ahead of it. A file
// system may have no extended attributes, or no room for one.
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

}  // namespace

Whereabouts Whereabouts::of(const Storage& storage) {
  const int fd = storage.files()[0].fd.get();
  Whereabouts here{place_of(fd, storage.device(0)), 0};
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
  return record.place != here.place || here.count > record.count || last > record.count + 1;
}

// Stores to the record's one line arrive in order.
void count_opening(Medium& pool, const arckfs_geometry& geometry, Whereabouts here, bool is_copy) {
  arckfs_service_record& record = service_record(pool.base());
  const uint64_t count = (std::max(record.count, here.count) + 1) | 1;
  pool.store(record.place, here.place);
  pool.store(record.count, count);
  pool.store(record.copied, is_copy ? 1 : 0);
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

bool is_live_copy(const Storage& storage) {
  return is_live_copy(storage.pool_medium(), storage.geometry(), Whereabouts::of(storage));
}

Status note_opened(const Storage& storage, bool is_copy) {
  Medium pool = storage.pool_medium();
  count_opening(pool, storage.geometry(), Whereabouts::of(storage), is_copy);
  return count_in_file(storage, pool);
}

// Verdicts and new clients stand for all changes: the rest are verified by any recovery.
void UseCounter::tick() {
  const auto& state =
      *reinterpret_cast<arckfs_state*>(storage_.base() + storage_.geometry().state * kPageBytes);
  const uint64_t work = state.verifications + state.last_serial;
  if (std::exchange(work_, work) == work) return;
  const bool is_copy = service_record(storage_.base()).copied != 0;
  static_cast<void>(note_opened(storage_, is_copy));  // a failure stops the pool by itself
}

Status note_stopped(const Storage& storage) {
  Medium pool = storage.pool_medium();
  if (pool.failed() || !is_in_use(pool)) return written(pool);
  // Times and mapped stores are still in the cache, and the next opener will trust that.
  if (Status synced = storage.sync_files(); !synced.ok()) return synced;
  count_stop(pool, storage.geometry());
  return count_in_file(storage, pool);
}

std::string live_copy_warning() {
  return std::string(kLiveCopy) +
         "; its structure has been checked, but files that were being written may be torn";
}

bool serves_live_copy(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || !(S_ISREG(info.st_mode) || is_dax_device(info))) {
    return false;
  }
  const Descriptor fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  const auto home = std::make_unique<arckfs_home_page>();
  return read_pages(fd.get(), ARCKFS_LABEL_PAGE, home.get(), sizeof *home).ok() &&
         home->service.copied != 0 && home->service.count % 2 != 0;
}

}  // namespace arckfs_internal
