// The custodian's side of controller/rendezvous/custodian.h.
#pragma once

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::hosted {

inline constexpr const char* kCustodianOption = "--custodian";

// Starts this program again with that option, if either file has lost its name and there is no
// custodian yet.
void start_custodian_if_needed(const PoolFile& pool, const Descriptor& control);
// What the program must then do. Returns its exit status, once nobody uses the control file.
int run_custodian();

}  // namespace arckfs_internal::hosted
