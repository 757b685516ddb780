// The check of a directory's name index.
#pragma once

#include "verifier/checks/checks.h"

namespace arckfs_internal::admin {

// `directory` lists all its names, and has passed its own checks. Adds the index's pages to `seen`.
// A directory need not have an index, nor one that is complete.
bool is_name_index_sound(const Pool& pool, const arckfs_tables& tables, verifier::PageSet& seen,
                         const verifier::Difference& directory);

}  // namespace arckfs_internal::admin
