// The umask and the credentials, of which libarckfs keeps a copy.
#pragma once

namespace arckfs_internal::preload {

// Makes that copy the caller's again, after a vfork child changed it. Inside a Section.
void restore_identity();

}  // namespace arckfs_internal::preload
