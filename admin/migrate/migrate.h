// Brings a pool of format 1 up to date. Nothing outside this folder knows that format.
//
// It differs only in where two tables lie. Its journal has 80 bytes for each page of the pool,
// where the clients and the backlog now are. Its 1,024 clients lie where the journal now is.
#pragma once

#include "corestate/device/superblock.h"

namespace arckfs_internal::admin {

// Gives a superblock from choose_superblock() the layout that its own version has.
Status restore_layout(arckfs_superblock& superblock);

// Returns the superblock that the pool then has. The caller has the pool to itself, and has made
// poisoned pages safe. A crash leaves one format or the other, and it needs no free page. It is
// EUCLEAN if the journal is damaged, unless a repair is to follow.
Result<arckfs_superblock> migrate(std::byte* base, const arckfs_superblock& old, Persistence mode,
                                  bool for_repair = false);

}  // namespace arckfs_internal::admin
