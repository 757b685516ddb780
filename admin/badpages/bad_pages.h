// Makes poisoned pages bad pages, which are never used again, and marks in each file what it has
// lost. It goes by verdicts, so a crash leaves each page either as it was or bad.
#pragma once

#include "admin/badpages/poison_records.h"
#include "controller/core/journal/tables.h"

namespace arckfs_internal::admin {

// The link keeps one damaged byte from making an inode look like a bad page.
constexpr arckfs_owner owner_of_bad_page(PageNumber page) {
  return {page, ~page, ARCKFS_BAD, {}, 0};
}

inline bool is_bad_page(const arckfs_tables& tables, PageNumber page) {
  return arckfs_owns(&tables, page, ARCKFS_BAD, page) &&
         tables.owners[page].link == owner_of_bad_page(page).link;
}

// Marks as bad the poisoned pages that it can without touching any: those that are free, or are
// data of a file that nobody was writing. Returns the rest. The pool has no clients, and may need
// recovery.
verifier::Pages mark_bad_untouched(Pool& pool, const arckfs_geometry& geometry,
                                   const verifier::Pages& poisoned);

// Marks as bad the poisoned pages that a repair has left in files. All that an index page described
// is marked as lost. Returns the files for which there was no room to mark every loss.
std::vector<InodeNumber> mark_bad_after_repair(Pool& pool, arckfs_tables& tables,
                                               const verifier::Pages& poisoned);

}  // namespace arckfs_internal::admin
