// The umask and the credentials, of which libarckfs keeps a copy.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace arckfs_internal::preload {

// Carry across an exec the ids that a user namespace may hide. The text is empty if none can.
std::string hidden_ids();
void inherit_hidden_ids(std::string_view text);

// After a vfork child that may have attached the pool under a mask of its own.
void restore_mask(mode_t mask);

}  // namespace arckfs_internal::preload
