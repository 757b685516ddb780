// Counts a hosted pool's keepers, since each may stand for a process that is about to attach.
//
// Beside the bytes of its shares, a keeper locks one byte that is its own, chosen by the count of
// keepers made so far.
#pragma once

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::hosted {

// Makes a new keeper one of those that are counted.
bool enlist_keeper(Header& header, const Descriptor& keeper);
// No more than so many are open. It makes no system call.
uint64_t most_keepers(const Header& header);
// How many are open; and most_keepers() then gives that. `keepers` is their file, with no lock.
uint64_t count_keepers(Header& header, const Descriptor& keepers);

}  // namespace arckfs_internal::hosted
