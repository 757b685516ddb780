// The check of a whole pool that has been recovered: every file, and the tables against them.
#include <absl/container/flat_hash_map.h>
#include <oneapi/tbb/parallel_for.h>

#include "admin/badpages/bad_pages.h"
#include "admin/badpages/poison.h"
#include "admin/fsck/fsck.h"
#include "admin/fsck/name_index.h"
#include "corestate/base/mutex.h"
#include "verifier/engine.h"

namespace arckfs_internal::admin {
namespace {

class Check {
 public:
  Check(verifier::Engine& engine, const FsckOptions& options)
      : options_(options),
        pool_(engine.pool()),
        tables_(engine.tables()),
        seen_(pool_.end()),
        names_(pool_.end()) {}

  FsckReport run() {
    const arckfs_inode_record* root = arckfs_inode(&tables_, pool_.root());
    if (root == nullptr || !S_ISDIR(root->mode) || root->parent != pool_.root()) {
      problem("inode", page_of(pool_.root()), "the root is not a directory");
    }
    names_[pool_.root()] = 1;
    if (tables_.state->pending_salvage != 0)
      problem("inode", PageNumber(tables_.state->pending_salvage),
              "salvaged, but not in lost+found");
    for_each_page("checking files", [&](PageNumber page, verifier::Difference& scratch) {
      check_tables(page);
      if (arckfs_inode(&tables_, page) != nullptr) check_inode(inode_in(page), scratch);
    });
    for_each_page("checking links",
                  [&](PageNumber page, verifier::Difference&) { check_references(page); });

    const Guard lock(mutex_);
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
    const auto visit_all = [&](const tbb::blocked_range<uint32_t>& pages) {
      verifier::Difference scratch;
      for (PageNumber page{pages.begin()}; page != pages.end(); ++page) visit(page, scratch);
      const Guard lock(mutex_);
      done += static_cast<double>(pages.size());
      if (options_.progress) options_.progress(stage, done / (pool_.end() - pool_.first()));
    };
    const tbb::blocked_range<uint32_t> all(pool_.first(), pool_.end(), 8192);
#ifdef __SANITIZE_THREAD__
    visit_all(all);  // the sanitizer cannot see how the packaged oneTBB synchronises
#else
    all.is_divisible() ? tbb::parallel_for(all, visit_all) : visit_all(all);
#endif
  }

  void problem(const char* kind, PageNumber page, const char* what) {
    const Guard lock(mutex_);
    if (++report_.problem_count <= kProblemsListed) {
      report_.problems.push_back(kind + (" " + std::to_string(page)) + ": " + what);
    }
  }

  void note_losses() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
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
    if (!is_all_zero(owner.spare, sizeof owner.spare) ||
        (free && !is_all_zero(&owner, sizeof owner)) ||
        (owner.checksum != 0 && owner.role != ARCKFS_INDEX && owner.role != ARCKFS_DIRECTORY)) {
      problem("page", page, "its entry in the table of owners is damaged");
    } else if (owner.checksum != 0 && owner.checksum != page_checksum(&pool_.at(page))) {
      problem("page", page, "its checksum is wrong, so it has changed since it was verified");
    }
    if (bit(ARCKFS_MAP_USED, page) == free || bit(ARCKFS_MAP_GRANTED, page) ||
        bit(ARCKFS_MAP_ORPHAN, page)) {
      problem("page", page, "the bitmaps disagree with the table of owners");
    }
    if (free && !(options_.known_zero && options_.known_zero(page)) &&
        !is_all_zero(&pool_.at(page), kPageBytes)) {
      problem("page", page, "free, but not zero");
    }
  }

  void check_inode(InodeNumber inode, verifier::Difference& file) {
    const arckfs_inode_record& record = tables_.inodes[inode];
    ++(S_ISDIR(record.mode) ? directories_ : files_);
    seen_.insert(page_of(inode));
    file.reset(inode, record.mode);
    const Rule rule = verifier::check_file({pool_, tables_, std::nullopt, seen_}, nullptr, file);
    if (rule != Rule::kNone) problem("inode", page_of(inode), name_of(rule));
    uint32_t subdirectories = 0;
    for (const auto& [name, position] : file.names_gained) {
      const InodeNumber child = name.word.inode();
      const Rule broken = arckfs_inode(&tables_, child) == nullptr
                              ? Rule::kForeignInode
                              : verifier::check_target(tables_, inode, name.word);
      if (broken != Rule::kNone) {
        problem("inode", page_of(inode), name_of(broken));
        continue;
      }
      ++names_[child];
      if (S_ISDIR(name.word.type())) ++subdirectories;
    }
    if (rule != Rule::kNone) return;

    if (S_ISDIR(record.mode) && !is_name_index_sound(pool_, tables_, seen_, file)) {
      problem("inode", page_of(inode), "its name index disagrees with its names");
    }
    if (!file.missing.empty()) {
      const Guard lock(mutex_);
      losses_[inode] = file.missing;
    }
    if (!file.shadowed.empty()) problem("inode", page_of(inode), "settled, but has shadow pages");
    if (record.generation != file.head.generation || record.mode > (S_IFMT | 07777) ||
        !is_all_zero(record.spare, sizeof record.spare) || record.unflushed > 1 ||
        record.data_pages != file.data_pages || record.metadata_pages != file.metadata_pages + 1) {
      problem("inode", page_of(inode), "its record disagrees with its pages");
    }
    if (S_ISDIR(record.mode) && record.links != 2 + subdirectories) {
      problem("inode", page_of(inode), "I3: link count differs from the number of subdirectories");
    }
  }

  void check_references(PageNumber page) {
    if (is_bad_page(tables_, page)) {
      const Guard lock(mutex_);
      ++report_.bad_pages;
    } else if (tables_.owners[page].role != ARCKFS_FREE && !seen_.contains(page)) {
      problem("page", page, "I2: in use, but part of no file");
    }
    const arckfs_inode_record* record = arckfs_inode(&tables_, page);
    if (record == nullptr) return;
    if (names_[page] == 0 || names_[page] != (S_ISDIR(record->mode) ? 1 : record->links)) {
      problem("inode", page, "I3: link count differs from the number of names");
    }
    if (S_ISDIR(record->mode) && !reaches_root(inode_in(page))) {
      problem("inode", page, "I3: directory is cut off from the root");
    }
  }

  // Each directory is walked through once, so the whole check stays linear.
  bool reaches_root(InodeNumber directory) {
    const Guard lock(mutex_);
    std::vector<InodeNumber> path;
    while (directory != pool_.root() && arckfs_inode(&tables_, directory) != nullptr &&
           rooted_.emplace(directory, false).second) {
      path.push_back(std::exchange(directory, InodeNumber{tables_.inodes[directory].parent}));
    }
    const bool rooted = directory == pool_.root() || rooted_[directory];
    for (const InodeNumber step : path) rooted_[step] = rooted;
    return rooted;
  }

  const FsckOptions& options_;
  const Pool& pool_;
  const arckfs_tables& tables_;
  verifier::PageSet seen_;
  std::vector<std::atomic<uint32_t>> names_;
  std::atomic<uint64_t> files_ = 0;
  std::atomic<uint64_t> directories_ = 0;
  Mutex mutex_;
  absl::flat_hash_map<InodeNumber, bool> rooted_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<InodeNumber, std::vector<PageIndex>> losses_ ABSL_GUARDED_BY(mutex_);
  FsckReport report_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

FsckReport check_settled(verifier::Engine& engine, const FsckOptions& options) {
  return Check(engine, options).run();
}

}  // namespace arckfs_internal::admin
