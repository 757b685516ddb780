#include "admin/fsck/fsck.h"

#include "admin/badpages/bad_pages.h"
#include "admin/badpages/poison.h"
#include "admin/fsck/repair.h"
#include "admin/migrate/migrate.h"
#include "admin/storage/copies.h"
#include "admin/storage/map_storage.h"
#include "admin/storage/shutdowns.h"
#include "admin/storage/write_errors.h"
#include "verifier/engine.h"

namespace arckfs_internal::admin {
namespace {

constexpr const char* kInterrupted = "a repair was interrupted";

void add_problems(FsckReport& report, const std::vector<std::string>& problems) {
  report.problems.insert(report.problems.begin(), problems.begin(), problems.end());
  report.problems.resize(std::min(report.problems.size(), kProblemsListed));
  report.problem_count += problems.size();
}

FsckReport unchecked(const std::vector<std::string>& problems) {
  FsckReport report;
  add_problems(report, problems);
  return report;
}

Result<FsckReport> recover_and_check(const Pool& pool, const arckfs_geometry& geometry,
                                     const FsckOptions& options) {
  if (pool.at<arckfs_state>(PageNumber{geometry.state}).journal == ARCKFS_JOURNAL_REPAIRING)
    return unchecked({kInterrupted});
  Result<std::unique_ptr<verifier::Engine>> engine =
      verifier::Engine::open(pool.base(), geometry, pool.mode());
  if (engine.ok()) (*engine)->verifier().on_rollback = options.on_rollback;
  const Status recovered = engine.ok() ? (*engine)->recover() : engine.failure();
  if (!recovered.ok() && recovered.failure().code != EUCLEAN) return recovered.failure();

  FsckReport report = engine.ok() ? check_settled(**engine, options) : FsckReport{};
  if (!recovered.ok()) add_problems(report, {recovered.failure().cause});
  if (!std::ranges::all_of(*reinterpret_cast<Superblocks*>(pool.base()), is_intact)) {
    add_problems(report, {"one copy of the superblock is damaged"});
  }
  return report;
}

// Recovers a pool whose poisoned pages have been made safe. Returns what those held, and what else
// was lost with them. A set that has lost any metadata fails its checks, and is rolled back. If a
// checkpoint is lost, or a table that leads to one, the repair takes all as it stands: recovery
// would free pages that files still name.
std::vector<std::string> recover_around(Pool& pool, const arckfs_geometry& geometry,
                                        const verifier::Pages& recorded) {
  Result<std::unique_ptr<verifier::Engine>> opened =
      verifier::Engine::open(pool.base(), geometry, pool.mode());
  std::vector<std::string> lines = describe_poison(pool, geometry, recorded, true);
  if (!opened.ok()) return lines;
  verifier::Engine& engine = **opened;
  const auto stops_recovery = [&](PageNumber page) {
    return pool.usable(page) ? engine.tables().owners[page].role == ARCKFS_CHECKPOINT
                             : !arckfs_holds_records(&geometry, page);
  };
  engine.verifier().poisoned = recorded;
  engine.verifier().on_rollback = [&](const arckfs_rollback_record& rollback) {
    lines.push_back(name_of_file(pool, geometry, InodeNumber{rollback.adopted}) +
                    ": its latest changes, and those made with them, were rolled back");
  };
  if (std::ranges::any_of(recorded, stops_recovery) || !engine.recover().ok()) {
    lines.emplace_back("the files that were being written were taken as they stood");
  }
  return lines;
}

// After a repair: marks each loss, and only then erases the poison records.
Status finish_with_poison(Pool& pool, const arckfs_geometry& geometry,
                          const verifier::Pages& recorded, FsckReport& found) {
  auto engine = VALUE_OR_RETURN(verifier::Engine::open(pool.base(), geometry, pool.mode()));
  for (const InodeNumber inode : mark_bad_after_repair(pool, engine->tables(), recorded)) {
    add_problems(found, {name_of_file(pool, geometry, inode) +
                         ": no room to mark all that it lost; the rest reads as zeros"});
  }
  PoisonRecords(pool, geometry).forget();
  return kOk;
}

// Makes what is mapped the same as what the disk holds. A repair first writes what only the cache
// has.
Status match_cache_to_disk(const Storage& storage, bool repair,
                           std::vector<std::string>& problems) {
  uint64_t saved = VALUE_OR_RETURN(repair ? save_cache(storage) : uint64_t{0});
  if (saved != 0) {
    problems.push_back("pages that were in the cache but not on the disk: " +
                       std::to_string(saved));
  }
  return read_from_disk(storage);
}

Result<FsckReport> check_storage(const Storage& storage, const FsckOptions& options) {
  // What such a feature keeps would be taken for damage.
  RETURN_IF_FAILED(refuse_features(storage.superblock().compatible));
  std::vector<std::string> problems = describe_poisoned_heads(storage);
  if (!options.repair && !problems.empty()) return unchecked(problems);
  // A check alone leaves a sparse or reflinked copy as small as it is, and works on a full disk.
  // It also leaves a pool of an older format to the release that wrote it.
  const bool is_old_file = !is_current(storage.superblock()) && storage.is_in_files();
  const bool in_private = !options.repair && (is_old_file || storage.may_need_room());
  const bool had_heads = problems.empty();
  RETURN_IF_FAILED(in_private ? storage.make_private() : storage.reserve_room());
  RETURN_IF_FAILED(erase_poisoned_heads(storage));
  if (const auto failed = describe_write_error(storage)) {
    problems.push_back(*failed);
    if (!options.repair) return unchecked(problems);  // and the cache is kept for the repair
  }
  Status status = match_cache_to_disk(storage, options.repair, problems);
  if (status.ok()) status = forget_errors(storage);
  if (status.ok()) status = storage.begin_session();
  const std::vector<std::string> unsafe = find_unsafe_shutdowns(storage);
  problems.insert(problems.end(), unsafe.begin(), unsafe.end());
  RETURN_IF_FAILED(status);
  if (unsafe.empty()) RETURN_IF_FAILED(mark_in_use(storage));
  const verifier::Pages poisoned = poisoned_pages(storage);
  const bool has_tables =
      had_heads && (poisoned.empty() || *poisoned.rbegin() < storage.geometry().state);
  const Origin origin = has_tables ? origin_of(storage) : Origin::kUnknown;
  // A check alone leaves a stopped pool byte for byte as it was.
  const bool marks_in_use =
      origin == Origin::kOriginal && (options.repair || is_in_use(storage.pool_medium()));
  if (marks_in_use && !in_private) RETURN_IF_FAILED(note_opened(storage));
  if (has_tables && origin == Origin::kUnknown) RETURN_IF_FAILED(note_unknown_origin(storage));

  FsckOptions with_poison = options;
  with_poison.poisoned.assign(poisoned.begin(), poisoned.end());
  with_poison.suspect = !unsafe.empty();
  with_poison.clear = std::bind_front(clear_pages, std::cref(storage));
  FsckReport report = VALUE_OR_RETURN(
      check_memory(storage.base(), storage.superblock(), storage.persistence(), with_poison));
  add_problems(report, problems);
  report.repaired = options.repair && report.problem_count != 0;
  for (std::string& line : describe_hidden_poison(storage)) report.notes.push_back(std::move(line));
  if (origin == Origin::kLiveCopy || has_live_copy_mark(storage)) {
    report.notes.push_back(std::string(controller::kLiveCopy) + ", so its files may be torn");
  }
  if (in_private) return report;
  if (!is_current(storage.superblock()) && (options.repair || report.problem_count == 0)) {
    report.notes.push_back("it has been migrated to format " +
                           std::to_string(ARCKFS_FORMAT_VERSION));
  }

  // A damaged copy stays marked as a copy, so that it is not served.
  const bool becomes_original =
      origin != Origin::kOriginal && (report.problem_count == 0 || report.repaired);
  if (options.repair) {
    RETURN_IF_FAILED(note_repaired(storage));
  } else if (becomes_original) {
    RETURN_IF_FAILED(note_opened(storage, origin == Origin::kLiveCopy));
  }
  if (becomes_original || marks_in_use) RETURN_IF_FAILED(note_stopped(storage));
  if (options.repair && !unsafe.empty()) RETURN_IF_FAILED(mark_in_use(storage));
  RETURN_IF_FAILED(mark_stopped(storage));
  return report;
}

}  // namespace

Result<FsckReport> check_memory(std::byte* base, const arckfs_superblock& as_found,
                                Persistence mode, const FsckOptions& options) {
  arckfs_superblock superblock = as_found;
  const arckfs_geometry& geometry = superblock.geometry;
  Pool pool(base, geometry, mode);
  PoisonRecords records(pool, geometry);
  verifier::Pages recorded = records.recorded();
  verifier::Pages poisoned(options.poisoned.begin(), options.poisoned.end());
  if (recorded.empty() && !options.suspect) poisoned = mark_bad_untouched(pool, geometry, poisoned);
  if (!options.repair && !recorded.empty()) return unchecked({kInterrupted});
  if (!options.repair && !poisoned.empty()) {
    return unchecked(describe_poison(pool, geometry, poisoned, false));
  }
  if (!recorded.empty() || !poisoned.empty()) {
    RETURN_IF_FAILED(records.make_safe(poisoned, options.clear));
    recorded = records.recorded();
  }
  Result<arckfs_superblock> migrated = migrate(base, superblock, mode, options.repair);
  if (!migrated.ok() && migrated.failure().code == EUCLEAN)
    return unchecked({migrated.failure().cause});
  superblock = VALUE_OR_RETURN(std::move(migrated));

  Result<FsckReport> found = recorded.empty() ? recover_and_check(pool, geometry, options)
                                              : unchecked(recover_around(pool, geometry, recorded));
  if (!found.ok() || found->problem_count == 0 || !options.repair) return found;
  uint64_t saved = VALUE_OR_RETURN(repair(base, superblock, mode, options, recorded));
  if (!recorded.empty()) RETURN_IF_FAILED(finish_with_poison(pool, geometry, recorded, *found));

  FsckReport after = VALUE_OR_RETURN(recover_and_check(pool, geometry, options));
  if (after.problem_count != 0) return Failure{EUCLEAN, "cannot repair: " + after.problems[0]};
  after.problems = std::move(found->problems);
  after.problem_count = found->problem_count;
  after.repaired = true;
  after.files_in_lost_and_found = saved;
  return after;
}

Result<FsckReport> check_pool(const std::string& path, const FsckOptions& options) {
  Storage storage = VALUE_OR_RETURN(map_out_of_service(path));
  Result<FsckReport> report = check_storage(storage, options);
  RETURN_IF_FAILED(read_whole(storage.pool_medium()));
  return report;
}

}  // namespace arckfs_internal::admin
