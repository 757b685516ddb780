// The poison that a pool's devices list, in the pool's own terms.
#pragma once

#include "admin/badpages/poison_records.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// The poisoned pages, from the first usable page on.
verifier::Pages poisoned_pages(const Storage& storage);
// Has the devices clear the poison in a run of the pool's pages.
Status clear_pages(const Storage& storage, PageNumber first, uint32_t count);

// A line for each poisoned page before the first usable one: a superblock, a label, a path or a
// spare one.
std::vector<std::string> describe_poisoned_heads(const Storage& storage);
// Clears and zeroes those pages. Each is later restored from its backup, but for poison records.
Status erase_poisoned_heads(const Storage& storage);

// A line for each device that may have poison which this user cannot locate.
std::vector<std::string> describe_hidden_poison(const Storage& storage);

// A line for each run of these pages, with its file. It reads none of them unless `made_safe`.
std::vector<std::string> describe_poison(const Pool& pool, const arckfs_geometry& geometry,
                                         const verifier::Pages& poisoned, bool made_safe);
// A file's path in quotes, or else its number.
std::string name_of_file(const Pool& pool, const arckfs_geometry& geometry, InodeNumber inode);

}  // namespace arckfs_internal::admin
