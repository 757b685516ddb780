// The blocks behind a pool's file. A store through a mapping cannot return ENOSPC: if it needs a
// block that the file system lacks, it raises SIGBUS. In tmpfs so does a load from a hole.
#pragma once

#include "corestate/base/result.h"
#include "corestate/medium/file_sync.h"

namespace arckfs_internal::inline corestate {

std::string in_mebibytes(uint64_t bytes);

// Whether a store to the first `bytes` of a file may need a new block. Never, on a DAX device.
bool may_need_room(int fd, uint64_t bytes);
// Fills the holes there, and copies the blocks that are shared with another file. Fails with
// ENOSPC, having taken nothing, if that cannot fit. A file system that copies on every write can
// promise nothing; unless stores are `guarded`, as by FileSync, it must have room for a whole copy.
Status reserve_room(int fd, uint64_t bytes, bool guarded);
// Asks that an empty file be overwritten in place. Only btrfs needs asking.
void forgo_copy_on_write(int fd);

// As Window::make_private(), but no load or store then needs a block.
Status make_private_without_holes(const Window& window);

}  // namespace arckfs_internal::inline corestate
