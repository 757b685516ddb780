#include "verifier/fsck.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <mutex>

#include "verifier/engine.h"
#include "verifier/opening.h"
#include "verifier/poison.h"
#include "verifier/repair.h"
#include "verifier/retirement.h"
#include "verifier/shutdowns.h"

namespace arckfs_internal {
namespace {

constexpr size_t kProblemsListed = 1000;
constexpr const char* kInterrupted = "a repair was interrupted";

bool is_zero(const void* from, size_t bytes) {
  static constexpr std::byte kZeros[kPageBytes]{};
  return std::memcmp(from, kZeros, bytes) == 0;
}

class Check {
 public:
  Check(Engine& engine, const FsckOptions& options)
      : options_(options),
        pool_(engine.pool()),
        tables_(engine.tables()),
        seen_(pool_.end()),
        names_(pool_.end()) {}

  FsckReport run() {
    const arckfs_inode_record* root = arckfs_inode(&tables_, pool_.root());
    if (root == nullptr || !S_ISDIR(root->mode) || root->parent != pool_.root()) {
      problem("inode", pool_.root(), "the root is not a directory");
    }
    names_[pool_.root()] = 1;
    if (tables_.state->homeless != 0)
      problem("inode", tables_.state->homeless, "salvaged, but not in lost+found");
    for_each_page("checking files", [&](PageNumber page, Difference& scratch) {
      check_tables(page);
      if (arckfs_inode(&tables_, page) != nullptr) check_inode(page, scratch);
    });
    for_each_page("checking links", [&](PageNumber page, Difference&) { check_references(page); });

    std::ranges::sort(report_.problems);
    note_losses();
    report_.files = files_;
    report_.directories = directories_;
    report_.bytes_total = (pool_.end() - pool_.first()) * kPageBytes;
    report_.bytes_used = report_.bytes_total - arckfs_free_pages(&tables_) * kPageBytes;
    return report_;
  }

 private:
  template <typename Visit>
  void for_each_page(const char* stage, Visit visit) {
    double done = 0;
    const auto visit_all = [&](const tbb::blocked_range<PageNumber>& pages) {
      Difference scratch;
      for (PageNumber page = pages.begin(); page != pages.end(); ++page) visit(page, scratch);
      const std::lock_guard lock(mutex_);
      done += static_cast<double>(pages.size());
      if (options_.progress) options_.progress(stage, done / (pool_.end() - pool_.first()));
    };
    const tbb::blocked_range<PageNumber> all(pool_.first(), pool_.end(), 8192);
#ifdef __SANITIZE_THREAD__
    visit_all(all);  // it cannot see how the packaged oneTBB synchronises
#else
    all.is_divisible() ? tbb::parallel_for(all, visit_all) : visit_all(all);
#endif
  }

  void problem(const char* kind, PageNumber page, const char* what) {
    const std::lock_guard lock(mutex_);
    if (++report_.problem_count <= kProblemsListed) {
      report_.problems.push_back(kind + (" " + std::to_string(page)) + ": " + what);
    }
  }

  void note_losses() {
    report_.files_with_losses = losses_.size();
    for (const auto& [inode, pages] : losses_) {
      if (report_.notes.size() >= kProblemsListed) break;
      const std::string file = name_of_file(pool_, tables_.geometry, inode);
      const bool xattrs = pages[0] == kMaxFilePages;  // they are checked first
      if (xattrs) report_.notes.push_back(file + ": its extended attributes are lost");
      if (const size_t count = pages.size() - (xattrs ? 1 : 0)) {
        report_.notes.push_back(
            file + ": " + std::to_string(count) +
            (count == 1 ? " page is lost, at byte " : " pages are lost, from byte ") +
            std::to_string(pages[xattrs ? 1 : 0] * kPageBytes));
      }
    }
  }

  bool bit(arckfs_bitmap map, PageNumber page) const {
    return arckfs_test_bit(tables_.bitmaps[map], page);
  }

  void check_tables(PageNumber page) {
    const arckfs_owner& owner = tables_.owners[page];
    const bool free = owner.role == ARCKFS_FREE;
    if (!is_zero(owner.spare, sizeof owner.spare) || (free && !is_zero(&owner, sizeof owner))) {
      problem("page", page, "its entry in the table of owners is damaged");
    }
    if (bit(ARCKFS_MAP_USED, page) == free || bit(ARCKFS_MAP_GRANTED, page) ||
        bit(ARCKFS_MAP_ORPHAN, page)) {
      problem("page", page, "the bitmaps disagree with the table of owners");
    }
    if (free && !(options_.known_zero && options_.known_zero(page)) &&
        !is_zero(&pool_.at(page), kPageBytes)) {
      problem("page", page, "free, but not zero");
    }
  }

  void check_inode(InodeNumber inode, Difference& file) {
    const arckfs_inode_record& record = tables_.inodes[inode];
    ++(S_ISDIR(record.mode) ? directories_ : files_);
    seen_.insert(inode);
    file.reset(inode, record.mode);
    const Rule rule = check_file({pool_, tables_, std::nullopt, seen_}, nullptr, file);
    if (rule != Rule::kNone) problem("inode", inode, name_of(rule));
    uint32_t subdirectories = 0;
    for (const Record name : file.names_gained) {
      const InodeNumber child = name.word.inode();
      const Rule broken = arckfs_inode(&tables_, child) == nullptr
                              ? Rule::kForeignInode
                              : check_target(tables_, inode, name.word);
      if (broken != Rule::kNone) {
        problem("inode", inode, name_of(broken));
        continue;
      }
      ++names_[child];
      if (S_ISDIR(name.word.type())) ++subdirectories;
    }
    if (rule != Rule::kNone) return;

    if (!file.missing.empty()) {
      const std::lock_guard lock(mutex_);
      losses_[inode] = file.missing;
    }
    if (!file.shadowed.empty()) problem("inode", inode, "settled, but has shadow pages");
    if (record.generation != file.head.generation || record.mode > (S_IFMT | 07777) ||
        !is_zero(record.spare, sizeof record.spare) || record.unflushed > 1 ||
        record.data_pages != file.data_pages || record.metadata_pages != file.metadata_pages + 1) {
      problem("inode", inode, "its record disagrees with its pages");
    }
    if (S_ISDIR(record.mode) && record.links != 2 + subdirectories) {
      problem("inode", inode, "I3: link count differs from the number of subdirectories");
    }
  }

  void check_references(PageNumber page) {
    if (is_retired_for_good(tables_, page)) {
      const std::lock_guard lock(mutex_);
      ++report_.pages_retired;
    } else if (tables_.owners[page].role != ARCKFS_FREE && !seen_.contains(page)) {
      problem("page", page, "I2: in use, but part of no file");
    }
    const arckfs_inode_record* record = arckfs_inode(&tables_, page);
    if (record == nullptr) return;
    if (names_[page] == 0 || names_[page] != (S_ISDIR(record->mode) ? 1 : record->links)) {
      problem("inode", page, "I3: link count differs from the number of names");
    }
    if (S_ISDIR(record->mode) && !reaches_root(page)) {
      problem("inode", page, "I3: directory is cut off from the root");
    }
  }

  // Each directory is walked through once, so the whole check stays linear.
  bool reaches_root(InodeNumber directory) {
    const std::lock_guard lock(mutex_);
    std::vector<InodeNumber> path;
    while (directory != pool_.root() && arckfs_inode(&tables_, directory) != nullptr &&
           rooted_.emplace(directory, false).second) {
      path.push_back(std::exchange(directory, tables_.inodes[directory].parent));
    }
    const bool rooted = directory == pool_.root() || rooted_[directory];
    for (const InodeNumber step : path) rooted_[step] = rooted;
    return rooted;
  }

  const FsckOptions& options_;
  const Pool& pool_;
  const arckfs_tables& tables_;
  PageSet seen_;
  std::vector<std::atomic<uint32_t>> names_;
  std::atomic<uint64_t> files_ = 0;
  std::atomic<uint64_t> directories_ = 0;
  std::mutex mutex_;  // guards the rest
  absl::flat_hash_map<InodeNumber, bool> rooted_;
  absl::btree_map<InodeNumber, std::vector<PageIndex>> losses_;
  FsckReport report_;
};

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

Result<FsckReport> recover_and_check(std::byte* base, const arckfs_superblock& superblock,
                                     Persistence mode, const FsckOptions& options) {
  const auto* state =
      reinterpret_cast<arckfs_state*>(base + superblock.geometry.state * kPageBytes);
  if (state->journal == ARCKFS_JOURNAL_REPAIRING) return unchecked({kInterrupted});
  Result<std::unique_ptr<Engine>> engine = Engine::open(base, superblock.geometry, mode);
  const Status recovered = engine.ok() ? (*engine)->recover() : engine.failure();
  if (!recovered.ok() && recovered.failure().code != EUCLEAN) return recovered.failure();

  FsckReport report = engine.ok() ? Check(**engine, options).run() : FsckReport{};
  if (!recovered.ok()) add_problems(report, {recovered.failure().cause});
  if (!std::ranges::all_of(*reinterpret_cast<Superblocks*>(base), is_intact)) {
    add_problems(report, {"one copy of the superblock is damaged"});
  }
  return report;
}

// Returns what they held, and what else was lost with them. A set that has lost any metadata fails
// its checks, and is rolled back. If a checkpoint is lost, or a table that leads to one, the repair
// takes all as it stands: recovery would free pages that files still name.
std::vector<std::string> recover_around(Pool& pool, const arckfs_geometry& geometry,
                                        const Pages& wounds) {
  Result<std::unique_ptr<Engine>> opened = Engine::open(pool.base(), geometry, pool.mode());
  std::vector<std::string> lines = describe_poison(pool, geometry, wounds, true);
  if (!opened.ok()) return lines;
  Engine& engine = **opened;
  const auto stops_recovery = [&](PageNumber page) {
    return pool.usable(page) ? engine.tables().owners[page].role == ARCKFS_CHECKPOINT
                             : page < geometry.journal || page >= geometry.bitmaps;
  };
  engine.verifier().wounds = wounds;
  engine.verifier().on_rollback = [&](const arckfs_rollback_record& rollback) {
    lines.push_back(name_of_file(pool, geometry, rollback.adopted) +
                    ": its latest changes, and those made with them, were rolled back");
  };
  if (std::ranges::any_of(wounds, stops_recovery) || !engine.recover().ok()) {
    lines.emplace_back("the files that were being written were taken as they stood");
  }
  return lines;
}

Status finish_with_wounds(Pool& pool, const arckfs_geometry& geometry, const Pages& wounds,
                          FsckReport& found) {
  Result<std::unique_ptr<Engine>> engine = Engine::open(pool.base(), geometry, pool.mode());
  if (!engine.ok()) return engine.failure();
  for (const InodeNumber inode : retire_wounds(pool, (*engine)->tables(), wounds)) {
    add_problems(found, {name_of_file(pool, geometry, inode) +
                         ": no room to mark all that it lost; the rest reads as zeros"});
  }
  Wounds(pool, geometry).forget();
  return kOk;
}

}  // namespace

FsckReport check_settled(Engine& engine, const FsckOptions& options) {
  return Check(engine, options).run();
}

Result<FsckReport> check_memory(std::byte* base, const arckfs_superblock& superblock,
                                Persistence mode, const FsckOptions& options) {
  const arckfs_geometry& geometry = superblock.geometry;
  Pool pool(base, geometry, mode);
  Pages wounds = Wounds(pool, geometry).noted();
  Pages poisoned(options.poisoned.begin(), options.poisoned.end());
  if (wounds.empty() && !options.suspect) poisoned = retire_untouched(pool, geometry, poisoned);
  if (!options.repair && !wounds.empty()) return unchecked({kInterrupted});
  if (!options.repair && !poisoned.empty()) {
    return unchecked(describe_poison(pool, geometry, poisoned, false));
  }
  if (!wounds.empty() || !poisoned.empty()) {
    const Status dressed = Wounds(pool, geometry).dress(poisoned, options.clear);
    if (!dressed.ok()) return dressed.failure();
    wounds = Wounds(pool, geometry).noted();
  }

  Result<FsckReport> found = wounds.empty() ? recover_and_check(base, superblock, mode, options)
                                            : unchecked(recover_around(pool, geometry, wounds));
  if (!found.ok() || found->problem_count == 0 || !options.repair) return found;
  Result<uint64_t> saved = repair(base, superblock, mode, options, wounds);
  if (!saved.ok()) return saved.failure();
  const Status finished = wounds.empty() ? kOk : finish_with_wounds(pool, geometry, wounds, *found);
  if (!finished.ok()) return finished.failure();

  Result<FsckReport> after = recover_and_check(base, superblock, mode, options);
  if (!after.ok()) return after;
  if (after->problem_count != 0) return Failure{EUCLEAN, "cannot repair: " + after->problems[0]};
  after->problems = std::move(found->problems);
  after->problem_count = found->problem_count;
  after->repaired = true;
  after->files_in_lost_and_found = *saved;
  return after;
}

Result<FsckReport> check_pool(const std::string& path, const FsckOptions& options) {
  Result<Storage> storage = map_out_of_service(path);
  if (!storage.ok()) return storage.failure();
  std::vector<std::string> problems = describe_poisoned_heads(*storage);
  if (!options.repair && !problems.empty()) return unchecked(problems);
  if (Status erased = erase_poisoned_heads(*storage); !erased.ok()) return erased.failure();
  Status status = storage->begin_session();
  const std::vector<std::string> unsafe = find_unsafe_shutdowns(*storage);
  problems.insert(problems.end(), unsafe.begin(), unsafe.end());
  if (status.ok() && unsafe.empty()) status = mark_in_use(*storage);
  if (!status.ok()) return status.failure();

  FsckOptions with_poison = options;
  const Pages poisoned = poisoned_pages(*storage);
  with_poison.poisoned.assign(poisoned.begin(), poisoned.end());
  with_poison.suspect = !unsafe.empty();
  with_poison.clear = std::bind_front(clear_pages, std::cref(*storage));
  Result<FsckReport> report =
      check_memory(storage->base(), storage->superblock(), storage->persistence(), with_poison);
  if (!report.ok()) return report;
  add_problems(*report, problems);
  report->repaired = options.repair && report->problem_count != 0;
  for (std::string& line : describe_hidden_poison(*storage))
    report->notes.push_back(std::move(line));

  if (options.repair && !unsafe.empty()) status = mark_in_use(*storage);
  if (status.ok()) status = mark_stopped(*storage);
  return status.ok() ? std::move(report) : status.failure();
}

}  // namespace arckfs_internal
