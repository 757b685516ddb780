// The checks. Each compares a file with what it was when last verified, and looks only at what
// differs. A new file, or any file in fsck, is compared with an empty one. A check stores nothing
// to the pool, and returns the first rule that it finds broken, or Rule::kNone.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <optional>
#include <vector>

#include "controller/core/journal/tables.h"
#include "corestate/views/name_index.h"
#include "corestate/views/rules.h"
#include "corestate/views/xattrs.h"

namespace arckfs_internal::verifier {

// Returns `rule` from the calling function unless `condition` holds. The attack suite compiles
// this folder once more with a definition of its own, so use it only here.
#ifndef ARCKFS_REQUIRE
#define ARCKFS_REQUIRE(condition, rule) ARCKFS_ALSO((condition) ? Rule::kNone : Rule::rule)
#endif

// Passes on the rule that a further check finds broken.
#define ARCKFS_ALSO(check)                                                 \
  do {                                                                     \
    if (const Rule broken = (check); broken != Rule::kNone) return broken; \
  } while (false)

// A bit for each page of the pool. Threads may share it.
class PageSet {
 public:
  explicit PageSet(PageNumber end) : words_(end / 64) {}

  // False if the page was in the set already.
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
  std::optional<uint32_t> client;  // whose grant; with none, the file must own them already
  PageSet& seen;  // the pages met so far, in this file and in those checked with it
  std::vector<PageNumber>* added_to_seen = nullptr;  // so that `seen` can be emptied quickly
  arckfs_holder holder = ARCKFS_ONE_CLIENT;          // in a trust group, any member's grant will do
};

// How a file differs from its verified state.
struct Difference {
  struct Gained {
    PageNumber page;
    arckfs_role role;
    PageIndex index;  // of a data page; kMaxFilePages for that of extended attributes
    bool is_copy;     // it takes the place of a verified metadata page
  };
  // An index or directory page that is new, or differs from its verified contents.
  struct Changed {
    PageNumber page;
    PageNumber before;  // the page that was in its position, or zero
  };
  struct Shadowed {
    arckfs_entry* where;
    arckfs_entry entry;
    PageIndex index;
  };
  struct Lines {
    DirectoryPage* before;  // either may be null
    DirectoryPage* now;
    PageIndex index;
  };

  // Empties the lists for another file, and keeps their memory.
  void reset(InodeNumber number, mode_t mode);

  InodeNumber inode = kNoInode;
  mode_t type = 0;
  arckfs_inode_head head{};
  uint64_t xattrs = 0;
  bool is_linked = false;
  std::vector<uint64_t> new_modes;  // as in its inode page, but for the zeros
  int64_t data_pages = 0;           // more than before
  int64_t metadata_pages = 0;
  std::vector<Gained> gained;
  std::vector<PageNumber> lost;    // pages that the file had, and has no more
  std::vector<PageIndex> missing;  // in fsck, the entries that are marked as lost to poison
  std::vector<Shadowed> shadowed;
  std::vector<Changed> changed;
  std::vector<Lines> directory;  // its changed pages
  std::vector<Entry> names_gained;
  std::vector<Entry> names_lost;
};

// I1, in fields.cc. The size and spare fields of a copy of an inode page suit a file of this type.
Rule check_fields(const arckfs_inode_page& now, mode_t type);
// A new file's mode is valid, and of the type that its name gives.
Rule check_new_fields(const arckfs_inode_head& head, mode_t named_type);

// I1, in names.cc. The directory's changed pages parse, and its new names are valid and unique.
// Needs check_pages() to have listed those pages. Fills in the names gained and lost. `index` is of
// the verified names.
Rule check_names(const Pool& pool, const std::optional<NameIndex>& index, Difference& difference);

constexpr PageIndex most_data_pages(mode_t type) {
  return S_ISREG(type) ? kMaxFilePages : S_ISLNK(type) ? 1 : 0;
}

// I2, in pages.cc. The page comes from `source`, and has not been seen before. Marks it as seen.
Rule check_gained_page(const Source& source, InodeNumber inode, PageNumber page, arckfs_role role);
// An inode that has a name, and is not adopted, lies in a page of the client's own grant.
Rule check_new_inode(const Source& source, InodeNumber inode);
// Checks each page that the file has gained. `before` is the checkpoint's inode page, or null;
// `now` is a private copy. Fills in the pages gained, lost and shadowed, and a directory's pages.
Rule check_pages(const Source& source, const arckfs_inode_page* before, arckfs_inode_page& now,
                 Difference& difference);
// Lists as lost all that an adopted file has, but its inode page.
void list_pages(const Source& source, Difference& difference);

// I1 and I2 together, on a private copy of the inode page. Call difference.reset() first.
Rule check_file(const Source& source, const arckfs_inode_page* before, Difference& difference);

// I3, in links.cc. A new name of an adopted file has its type, and keeps a directory in its parent.
Rule check_target(const arckfs_tables& tables, InodeNumber directory, CommitWord word);

// The names that each adopted file has gained across a whole set, less those that it has lost. In
// order, so that the same history always gives the same verdict.
using LinkChanges = absl::btree_map<InodeNumber, int64_t>;
// For each file that a set has a permit for, whether its mode has been changed.
using Permits = absl::flat_hash_map<InodeNumber, bool>;
// No file has gained a name without a permit, and no directory has lost its own. `culprit` is the
// file at fault.
Rule check_link_changes(const arckfs_tables& tables, const LinkChanges& changes,
                        const Permits& permits, InodeNumber& culprit);
// A further name of a new file has the type of its first.
Rule check_same_type(CommitWord word, mode_t type);

// I4, in ownership.cc. The client whose changes are being checked.
struct Writer {
  uint32_t serial;
  arckfs_credentials who;
  std::vector<uint32_t> inherited_gids;  // of the set-group-ID directories that it holds
};
// The fields that adoption checked have not changed since.
Rule check_fixed_fields(const arckfs_inode_head& before, const arckfs_inode_head& now);
// A new file has the writer's serial number, and an owner and a type that the writer may give it.
Rule check_creator(const Writer& writer, const arckfs_inode_head& head);
// The sticky bit lets the writer change a directory's extended attributes, or remove a file's name.
Rule check_xattr_change(const Writer& writer, const arckfs_inode_record& file);
Rule check_removal(const Writer& writer, const arckfs_inode_record& directory,
                   const arckfs_inode_record& file);
// An entry of a directory's new modes has a permit, which it uses up.
Rule check_new_mode(Permits& permits, uint64_t entry);
// The file has not grown by a page that was lent from the reserve. `policy` is that of its lease.
Rule check_reserve(const arckfs_tables& tables, const Difference& file, arckfs_data_policy policy);

}  // namespace arckfs_internal::verifier
