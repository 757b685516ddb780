// The poison that a pool's devices list, in the pool's own terms.
#pragma once

#include "admin/badpages/poison_records.h"
#include "corestate/device/storage.h"

namespace arckfs_internal {

// From the first usable page on.
Pages poisoned_pages(const Storage& storage);
Status clear_pages(const Storage& storage, PageNumber first, uint32_t count);

// A line for each poisoned page before those: a superblock, a label, a path or a spare one.
std::vector<std::string> describe_poisoned_heads(const Storage& storage);
// Clears and zeroes them. Each is restored from its second copy, but for a note of wounds.
Status erase_poisoned_heads(const Storage& storage);

// A line for each device that may have poison which this user cannot locate.
std::vector<std::string> describe_hidden_poison(const Storage& storage);

// A line for each run of these pages, with its file. It reads none of them unless `dressed`.
std::vector<std::string> describe_poison(const Pool& pool, const arckfs_geometry& geometry,
                                         const Pages& poisoned, bool dressed);
// Its path in quotes, or else its number.
std::string name_of_file(const Pool& pool, const arckfs_geometry& geometry, InodeNumber inode);

}  // namespace arckfs_internal
