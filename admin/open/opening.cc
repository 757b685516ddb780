#include "admin/open/opening.h"

#include <absl/strings/escaping.h>
#include <syslog.h>

#include "admin/badpages/bad_pages.h"
#include "admin/badpages/poison.h"
#include "admin/fsck/fsck.h"
#include "admin/migrate/migrate.h"
#include "admin/storage/copies.h"
#include "admin/storage/shutdowns.h"
#include "admin/storage/write_errors.h"
#include "corestate/views/rules.h"
#include "verifier/ops/locate.h"

namespace arckfs_internal::admin {
namespace {

// The counts of use miss a copy that took less than a second. A pool that can be copied so quickly
// is as quick to check, so it is checked whole after a crash.
constexpr uint64_t kMostBytesCheckedAfterCrash = uint64_t{4} << 30;

Failure needs_repair(const std::string& why) {
  return {EUCLEAN, why + "; run 'arckfs fsck --repair'"};
}

// While programs have the pool, any of them may have a poisoned page, and so none is marked as bad.
Status deal_with_poison(const Storage& storage, bool running) {
  if (const auto heads = describe_poisoned_heads(storage); !heads.empty()) {
    return needs_repair(heads[0]);
  }
  for (const std::string& line : describe_hidden_poison(storage)) {
    syslog(LOG_WARNING, "%s", line.c_str());
  }
  const arckfs_geometry& geometry = storage.geometry();
  Pool pool(storage.base(), geometry, storage.persistence());
  if (!PoisonRecords(pool, geometry).recorded().empty())
    return needs_repair("a repair was interrupted");
  const verifier::Pages poisoned = poisoned_pages(storage);
  if (poisoned.empty()) return kOk;
  if (!pool.usable(*poisoned.rbegin())) return needs_repair("its tables are poisoned");

  const arckfs_owner* const owners = &pool.at<arckfs_owner>(PageNumber{geometry.owners});
  const auto fresh = std::ranges::count_if(
      poisoned, [&](PageNumber page) { return owners[page].role != ARCKFS_BAD; });
  if (!running && !mark_bad_untouched(pool, geometry, poisoned).empty()) {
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
  RETURN_IF_FAILED(forget_errors(storage));
  // Whoever heard of a failed write may have been killed before it could say so.
  return is_in_use(pool) ? read_from_disk(storage) : kOk;
}

// A process that is between two programs is no client, but keeps its open files.
bool has_keepers(const hosted::PoolFile& pool) {
  Result<Descriptor> keepers = pool.open_keepers();
  return keepers.ok() && hosted::is_locked(keepers->get(), 0, ARCKFS_MAX_SHARES);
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
  if (!is_certain) RETURN_IF_FAILED(note_unknown_origin(storage));
  const Pool pool(storage.base(), storage.geometry(), storage.persistence());
  FsckOptions options;
  options.on_rollback = std::bind_front(log_rollback, std::cref(pool), storage.geometry());
  FsckReport report = VALUE_OR_RETURN(
      check_memory(storage.base(), storage.superblock(), storage.persistence(), options));
  const std::string what =
      is_certain ? controller::kLiveCopy : "it crashed, or was copied while in use";
  if (report.problem_count != 0) return needs_repair(what + ", and is damaged");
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
  if (has_live_copy_mark(storage))
    syslog(LOG_WARNING, "%s", controller::live_copy_warning().c_str());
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

Status bring_up_to_date(Storage& storage) {
  if (is_current(storage.superblock())) return kOk;
  Result<arckfs_superblock> migrated =
      migrate(storage.base(), storage.superblock(), storage.persistence());
  if (!migrated.ok()) {
    return migrated.failure().code == EUCLEAN ? needs_repair(migrated.failure().cause)
                                              : migrated.failure();
  }
  syslog(LOG_NOTICE, "it has been migrated from format %u to %u", storage.superblock().version,
         migrated->version);
  storage.set_superblock(*migrated);
  return kOk;
}

// Readies a mapped pool, in an order in which each step trusts only what earlier ones have
// confirmed. `kept` says that a process between two programs has files open in it.
Status prepare(Storage& storage, bool locked, bool kept) {
  const bool running = !locked || hosted::has_clients(storage.files()[0].fd.get());
  if (running && !is_current(storage.superblock())) {
    return Failure{EBUSY,
                   "it has an older format, and an older ArckFS is using it; end its programs, and "
                   "stop it with that one"};
  }
  // Without the lock the caller only reads, and a read needs room only in tmpfs.
  if (locked || storage.device(0).native() == Persistence::kVolatile) {
    RETURN_IF_FAILED(storage.reserve_room());
  }
  const bool has_heads = describe_poisoned_heads(storage).empty();
  if (has_heads) RETURN_IF_FAILED(deal_with_errors(storage, running));
  // Before any page is marked as bad, since the tables may be among what was lost.
  if (locked && has_heads) {
    RETURN_IF_FAILED(storage.begin_session());
    if (const auto lost = find_unsafe_shutdowns(storage); !lost.empty()) {
      return needs_repair(lost[0]);
    }
    RETURN_IF_FAILED(mark_in_use(storage));
  }
  RETURN_IF_FAILED(deal_with_poison(storage, running));
  if (!locked) return kOk;
  RETURN_IF_FAILED(bring_up_to_date(storage));

  const Origin origin = running || kept ? Origin::kOriginal : origin_at_opening(storage);
  RETURN_IF_FAILED(check_copy(storage, origin));
  RETURN_IF_FAILED(note_opened(storage, origin == Origin::kLiveCopy));
  log_hazards(storage);
  return kOk;
}

// An unreadable block voids whatever else prepare() found, so it is reported first.
Result<Storage> begin(Result<Storage> storage, bool locked, bool kept = false) {
  if (!storage.ok()) return storage;
  const Status prepared = prepare(*storage, locked, kept);
  RETURN_IF_FAILED(read_whole(storage->pool_medium()));
  return prepared.ok() ? std::move(storage) : prepared.failure();
}

}  // namespace

void log_rollback(const Pool& pool, const arckfs_geometry& geometry,
                  const arckfs_rollback_record& rollback) {
  const std::optional<std::string> path =
      verifier::locate(pool, geometry, InodeNumber{rollback.inode});
  const std::string file = path ? '"' + absl::CHexEscape(*path) + '"' : "a new or unnamed file";
  syslog(LOG_WARNING, "rolled back %s (inode %u), written by pid %u, uid %u: %s", file.c_str(),
         rollback.inode, rollback.pid, rollback.uid, name_of(static_cast<Rule>(rollback.rule)));
  if (flush_log != nullptr) flush_log();  // before the offender hears of the rollback
}

Result<Storage> open_storage(const hosted::PoolFile& pool, bool lock) {
  return begin(map_storage(pool, lock), lock, lock && has_keepers(pool));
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
  RETURN_IF_FAILED(storage.begin_session());  // past any copy made while the pool was in use
  RETURN_IF_FAILED(note_stopped(storage));
  return mark_stopped(storage);
}

}  // namespace arckfs_internal::admin
