#pragma once

namespace arckfs_internal::preload {

// From now on a SIGBUS in a mapping has its page shown, if the file has one. In a Section.
void catch_faults();

}  // namespace arckfs_internal::preload
