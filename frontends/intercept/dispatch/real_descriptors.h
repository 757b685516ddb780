// Real descriptors are the mount's. An open file gets one when a program that cannot use the pool
// directly must have it. The file then moves, for all who share it: its offset and status flags are
// those of that one kernel description, which each holder takes up when it next needs them.
//
// Inside a Section.
#pragma once

#include <cstdint>

#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

// Puts the real descriptor of `file` behind `descriptor`, and moves the file first if nobody has.
// Returns 0 or a negative errno.
int make_real(int descriptor, const FileRef& file);

// For a process that is not attached: makes a stand-in real, or (AT_FDCWD) enters the directory in
// the mount. The ticket must be kept. Says why if it cannot.
void take_through_mount(int holder, const arckfs_ticket& ticket);

// Before a fork with those CLONE_* flags: sees to it that a child which cannot attach has its
// descriptors and its working directory in the mount, if that is up.
void provide_for_child(uint64_t flags);

}  // namespace arckfs_internal::preload
