#include "admin/open/opening.h"

#include <absl/strings/escaping.h>
#include <syslog.h>

#include "admin/badpages/bad_pages.h"
#include "admin/badpages/poison.h"
#include "admin/fsck/fsck.h"
#include "admin/storage/copies.h"
#include "admin/storage/shutdowns.h"
#include "admin/storage/write_errors.h"
#include "controller/rendezvous/node.h"
#include "controller/rendezvous/stop.h"
#include "corestate/views/rules.h"
#include "verifier/ops/locate.h"

namespace arckfs_internal {
namespace {

// The counts miss a copy that took less than a second. A pool that small is as quick to check.
constexpr uint64_t kMostBytesCheckedAfterCrash = uint64_t{4} << 30;

// Whoever had the first device a moment ago may still be closing the others.
bool lock_device(const DeviceFile& device) {
  for (int tries = 0; tries < 1000; ++tries, sleep_ns(1'000'000)) {
    if (hosted::try_lock(device.fd.get(), F_WRLCK, hosted::kVerifierLock)) return true;
  }
  return false;
}

Result<Storage> map_storage(const hosted::PoolFile& pool, bool lock) {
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
  return Storage::map(std::move(*files), **superblock);
}

Failure needs_repair(const std::string& why) {
  return {EUCLEAN, why + "; run 'arckfs fsck --repair'"};
}

// While programs have the pool, any of them may have a poisoned page, and so nothing is retired.
Status deal_with_poison(const Storage& storage, bool running) {
  if (const auto heads = describe_poisoned_heads(storage); !heads.empty()) {
    return needs_repair(heads[0]);
  }
  for (const std::string& line : describe_hidden_poison(storage)) {
    syslog(LOG_WARNING, "%s", line.c_str());
  }
  const arckfs_geometry& geometry = storage.geometry();
  Pool pool(storage.base(), geometry, storage.persistence());
  if (!Wounds(pool, geometry).noted().empty()) return needs_repair("a repair was interrupted");
  const Pages poisoned = poisoned_pages(storage);
  if (poisoned.empty()) return kOk;
  if (!pool.usable(*poisoned.rbegin())) return needs_repair("its tables are poisoned");

  const arckfs_owner* const owners = &pool.at<arckfs_owner>(geometry.owners);
  const auto fresh = std::ranges::count_if(
      poisoned, [&](PageNumber page) { return owners[page].role != ARCKFS_BAD; });
  if (!running && !retire_untouched(pool, geometry, poisoned).empty()) {
    return needs_repair("there is poison in its metadata, or in work that was under way");
  }
  if (fresh != 0) {
    syslog(LOG_WARNING,
           running ? "poisoned pages: %td; to retire them, end the pool's programs and run "
                     "'arckfs fsck'"
                   : "poisoned pages retired: %td; 'arckfs fsck' names any file that lost data",
           fresh);
  }
  return kOk;
}

Status deal_with_errors(const Storage& storage, bool running) {
  if (const auto failed = describe_write_error(storage)) return needs_repair(*failed);
  const Medium pool = storage.pool_medium();
  if (running) return written(pool);
  if (Status forgotten = forget_errors(storage); !forgotten.ok()) return forgotten;
  // Whoever heard of a failed write may have been killed before it could say so.
  return is_in_use(pool) ? read_from_disk(storage) : kOk;
}

// A process that is between two programs is no client, but keeps its open files.
bool has_keepers(const hosted::PoolFile& pool) {
  Result<Descriptor> control = pool.open_control(O_RDONLY);
  return control.ok() && hosted::is_locked(control->get(), 0, ARCKFS_MAX_SHARES);
}

// Only reading every page proves that a pool which was left in use crashed, and is no torn copy.
Origin origin_at_opening(const Storage& storage) {
  const Origin origin = origin_of(storage);
  if (origin != Origin::kOriginal || !is_in_use(storage.pool_medium())) return origin;
  if (pool_bytes(storage.superblock()) <= kMostBytesCheckedAfterCrash) return Origin::kUnknown;
  syslog(LOG_NOTICE,
         "it was left in use, and is recovered as after a crash, with no whole check; if it has "
         "been restored from a copy, run 'arckfs fsck'");
  return origin;
}

// Checks the whole of a pool that is, or may be, a copy that was made while it was in use.
Status check_copy(const Storage& storage, Origin origin) {
  if (origin == Origin::kOriginal) return kOk;
  const bool is_certain = origin == Origin::kLiveCopy;
  if (Status noted = is_certain ? kOk : note_unknown_origin(storage); !noted.ok()) return noted;
  const Pool pool(storage.base(), storage.geometry(), storage.persistence());
  FsckOptions options;
  options.on_rollback = std::bind_front(log_rollback, std::cref(pool), storage.geometry());
  Result<FsckReport> report =
      check_memory(storage.base(), storage.superblock(), storage.persistence(), options);
  if (!report.ok()) return report.failure();
  const std::string what = is_certain ? kLiveCopy : "it crashed, or was copied while in use";
  if (report->problem_count != 0) return needs_repair(what + ", and is damaged");
  if (!is_certain) syslog(LOG_NOTICE, "%s; its structure has been checked", what.c_str());
  return kOk;
}

// Whether the device lies on an NVDIMM that this process cannot ask for its count of shutdowns.
bool hides_shutdowns(const Storage& storage, uint32_t number) {
  const Persistence mode = storage.persistence();
  if (mode != Persistence::kFlush && mode != Persistence::kEadr) return false;
  const Device& device = storage.device(number);
  return !storage.health(number).shutdowns &&
         (storage.label(number).memory != 0 || (device.synchronous() && device.region().empty()));
}

void log_hazards(const Storage& storage) {
  if (has_live_copy_mark(storage)) syslog(LOG_WARNING, "%s", live_copy_warning().c_str());
  for (uint32_t number = 0; number < storage.files().size(); ++number) {
    if (!hides_shutdowns(storage, number)) continue;
    const Failure hidden{EIO,
                         "its NVDIMM cannot be asked, as without root or /sys, or under the device "
                         "mapper; so an unsafe shutdown or poison may go unseen"};
    syslog(LOG_WARNING, "%s", about_device(storage.files(), number, hidden).cause.c_str());
  }
  if (storage.device(0).needs_host_flush()) {
    syslog(LOG_WARNING, "%s; so the pool will not survive a crash of the host", kNeedsHostFlush);
  }
  if (FileSync* const sync = storage.pool_medium().file_sync()) {
    sync->on_stop = [sync] {
      syslog(LOG_ERR, "%s; every call fails until its programs have ended",
             failure_of(*sync).cause.c_str());
    };
  }
}

Status prepare(const Storage& storage, bool locked, bool kept) {
  const bool running = !locked || hosted::is_locked(storage.files()[0].fd.get(),
                                                    hosted::kClientLocks, ARCKFS_MAX_CLIENTS);
  // Without the lock the caller only reads, and a read needs room only in tmpfs.
  if (locked || storage.device(0).native() == Persistence::kVolatile) {
    if (Status reserved = storage.reserve_room(); !reserved.ok()) return reserved;
  }
  const bool has_heads = describe_poisoned_heads(storage).empty();
  if (Status dealt = has_heads ? deal_with_errors(storage, running) : kOk; !dealt.ok()) {
    return dealt;
  }
  // Before any page is retired, since the tables may be among what was lost.
  if (locked && has_heads) {
    if (Status begun = storage.begin_session(); !begun.ok()) return begun;
    if (const auto lost = find_unsafe_shutdowns(storage); !lost.empty()) {
      return needs_repair(lost[0]);
    }
    if (Status marked = mark_in_use(storage); !marked.ok()) return marked;
  }
  if (Status dealt = deal_with_poison(storage, running); !dealt.ok()) return dealt;
  if (!locked) return kOk;

  const Origin origin = running || kept ? Origin::kOriginal : origin_at_opening(storage);
  if (Status checked = check_copy(storage, origin); !checked.ok()) return checked;
  if (Status noted = note_opened(storage, origin == Origin::kLiveCopy); !noted.ok()) return noted;
  log_hazards(storage);
  return kOk;
}

Result<Storage> begin(Result<Storage> storage, bool locked, bool kept = false) {
  if (!storage.ok()) return storage;
  const Status prepared = prepare(*storage, locked, kept);
  if (Status read = read_whole(storage->pool_medium()); !read.ok()) return read.failure();
  return prepared.ok() ? std::move(storage) : prepared.failure();
}

}  // namespace

void log_rollback(const Pool& pool, const arckfs_geometry& geometry,
                  const arckfs_rollback_record& rollback) {
  const std::optional<std::string> path = locate(pool, geometry, rollback.inode);
  const std::string file = path ? '"' + absl::CHexEscape(*path) + '"' : "a new or unnamed file";
  syslog(LOG_WARNING, "rolled back %s (inode %u), written by pid %u, uid %u: %s", file.c_str(),
         rollback.inode, rollback.pid, rollback.uid, name_of(static_cast<Rule>(rollback.rule)));
  if (flush_log != nullptr) flush_log();  // before the offender hears of the rollback
}

Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock) {
  return begin(map_storage(pool, lock), lock, lock && has_keepers(pool));
}

Result<Storage> map_out_of_service(const std::string& path) {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(medium_of(path));
  if (!pool.ok()) return pool.failure();
  if (Result<bool> stopped = take_out_of_service(pool->path, pool->fd); !stopped.ok()) {
    return stopped.failure();
  }
  return map_storage(*pool, true);
}

Result<Storage> open_out_of_service(const std::string& path) {
  return begin(map_out_of_service(path), true);
}

// A verifier that took a pool over in the module has no lock, and whoever stopped it may have that.
Status close_storage(const Storage& storage) {
  const DeviceFile& first = storage.files()[0];
  const bool alone =
      lock_device(first) && hosted::try_lock(first.fd.get(), F_WRLCK, hosted::kGateLock);
  // Meanwhile, `mkfs` or `grow` may have come and gone.
  auto now = read_superblock(first.fd.get());
  if (!alone || !now.ok() || (*now)->checksum != storage.superblock().checksum) return kOk;
  Status done = storage.begin_session();  // past any copy made while the pool was in use
  if (done.ok()) done = note_stopped(storage);
  return done.ok() ? mark_stopped(storage) : done;
}

}  // namespace arckfs_internal
