// Takes poisoned pages out of use for good, and marks in each file what it has lost. It goes by
// verdicts, so a crash leaves each page either as it was or retired.
#pragma once

#include "admin/badpages/poison_records.h"
#include "controller/core/journal/tables.h"

namespace arckfs_internal {

// The link keeps one damaged byte from making an inode look retired.
constexpr arckfs_owner owner_when_retired(PageNumber page) { return {page, ~page, ARCKFS_BAD, {}}; }

inline bool is_retired_for_good(const arckfs_tables& tables, PageNumber page) {
  return arckfs_owns(&tables, page, ARCKFS_BAD, page) &&
         tables.owners[page].link == owner_when_retired(page).link;
}

// The pool has no clients, and may need recovery. Touches none of these pages, and so retires only
// those that are free, or are data of a file that nobody was writing. Returns the rest.
Pages retire_untouched(Pool& pool, const arckfs_geometry& geometry, const Pages& poisoned);

// The pool has been repaired. An index page's range is marked as lost. Returns the files for which
// there was no room to do that.
std::vector<InodeNumber> retire_wounds(Pool& pool, arckfs_tables& tables, const Pages& wounds);

}  // namespace arckfs_internal
