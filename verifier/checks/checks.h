// The checks. Each compares a file with what it was when last verified, and looks only at what
// differs. A new file, or any file in fsck, is compared with nothing.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <optional>
#include <vector>

#include "controller/core/journal/tables.h"
#include "corestate/views/directory.h"
#include "corestate/views/rules.h"
#include "corestate/views/xattrs.h"

namespace arckfs_internal {

// The attack suite's mutants disable one check at a time, by its place in the source.
inline bool (*check_is_disabled)(Site) = nullptr;

// Returns `rule` from the calling function unless `condition` holds.
#define ARCKFS_REQUIRE(condition, rule)                                                     \
  do {                                                                                      \
    if (!(condition) && !(check_is_disabled != nullptr && check_is_disabled(Site::here()))) \
      return Rule::rule;                                                                    \
  } while (false)

// Passes on the rule that a further check finds broken.
#define ARCKFS_ALSO(check)                                                 \
  do {                                                                     \
    if (const Rule broken = (check); broken != Rule::kNone) return broken; \
  } while (false)

class PageSet {
 public:
  explicit PageSet(PageNumber end) : words_(end / 64) {}

  // False if it was there already.
  bool insert(PageNumber page) { return (words_[page / 64].fetch_or(bit(page)) & bit(page)) == 0; }
  void erase(PageNumber page) { words_[page / 64].fetch_and(~bit(page)); }
  bool contains(PageNumber page) const { return (words_[page / 64].load() & bit(page)) != 0; }

 private:
  static uint64_t bit(PageNumber page) { return uint64_t{1} << page % 64; }

  std::vector<std::atomic<uint64_t>> words_;
};

// Where the pages that a file gains must come from.
struct Source {
  const Pool& pool;
  const arckfs_tables& tables;
  std::optional<uint32_t> client;  // its grant; or, with none, the file owns them already
  PageSet& seen;
  std::vector<PageNumber>* added_to_seen = nullptr;
  bool joint = false;  // the grant of any member of its trust group will do
};

// How a file differs from its verified state.
struct Difference {
  struct Gained {
    PageNumber page;
    arckfs_role role;
    PageIndex index;  // of a data page; kMaxFilePages for that of extended attributes
  };
  struct Shadowed {
    arckfs_entry* where;
    arckfs_entry entry;
    PageIndex index;
  };
  struct Lines {
    DirectoryPage* before;  // either may be null
    DirectoryPage* now;
  };

  void reset(InodeNumber number, mode_t mode);

  InodeNumber inode = 0;
  mode_t type = 0;
  arckfs_inode_head head{};
  uint64_t xattrs = 0;
  int64_t data_pages = 0;  // more than before
  int64_t metadata_pages = 0;
  std::vector<Gained> gained;
  std::vector<PageNumber> lost;
  std::vector<PageIndex> missing;  // in fsck, the pages that are marked as lost; as Gained::index
  std::vector<Shadowed> shadowed;
  std::vector<Lines> directory;  // every page, changed or not
  std::vector<Record> names_gained;
  std::vector<Record> names_lost;
};

// I1, in fields.cc.
Rule check_fields(const arckfs_inode_page& now, mode_t type);
Rule check_new_fields(const arckfs_inode_head& head, mode_t named_type);

// I1, in names.cc. Fills in the names gained and lost.
Rule check_names(Difference& difference);

constexpr PageIndex most_data_pages(mode_t type) {
  return S_ISREG(type) ? kMaxFilePages : S_ISLNK(type) ? 1 : 0;
}

// I2, in pages.cc.
Rule claim_page(const Source& source, InodeNumber inode, PageNumber page, arckfs_role role);
// `before` is a page of the checkpoint, or null. Fills in the pages gained and lost.
Rule check_pages(const Source& source, const arckfs_inode_page* before,
                 const arckfs_inode_page& now, Difference& difference);
// Lists as lost all that an adopted file has, but its inode page.
void list_pages(const Source& source, Difference& difference);

// I1 and I2 together, on a private copy of the inode page. Call difference.reset() first.
Rule check_file(const Source& source, const arckfs_inode_page* before, Difference& difference);

// I3, in links.cc. For a name that leads to an adopted file.
Rule check_target(const arckfs_tables& tables, InodeNumber directory, CommitWord word);

// Counts the names that adopted files gain and lose across a whole set.
class LinkLedger {
 public:
  explicit LinkLedger(const arckfs_tables& tables) : tables_(tables) {}

  void lose(InodeNumber inode) { --changes_[inode]; }
  void gain(InodeNumber inode) { ++changes_[inode]; }
  // Leaves the file at fault in `culprit`.
  Rule balance(InodeNumber& culprit) const;

  const absl::btree_map<InodeNumber, int64_t>& changes() const { return changes_; }

 private:
  const arckfs_tables& tables_;
  // In order, so that the same history always gives the same verdict.
  absl::btree_map<InodeNumber, int64_t> changes_;
};

// I4, in ownership.cc.
struct Writer {
  uint32_t serial;
  arckfs_credentials who;
  std::vector<uint32_t> inherited_gids;  // of the set-group-ID directories that it holds
};
Rule check_fixed_fields(const arckfs_inode_head& before, const arckfs_inode_head& now);
Rule check_creator(const Writer& writer, const arckfs_inode_head& head);
Rule check_xattr_change(const Writer& writer, const arckfs_inode_record& file);
Rule check_removal(const Writer& writer, const arckfs_inode_record& directory,
                   const arckfs_inode_record& file);

}  // namespace arckfs_internal
