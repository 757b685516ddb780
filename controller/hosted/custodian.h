// The custodian's side of controller/rendezvous/custodian.h.
#pragma once

#include "controller/hosted/control_file.h"

namespace arckfs_internal::hosted {

inline constexpr const char* kCustodianOption = "--custodian";

// Starts this program again with that option, if there is no custodian yet, and any of the files
// has lost its name or the pool is getting crowded.
void start_custodian_if_needed(const PoolFile& pool, const ControlFile& control,
                               const Header& header);
// What the program must then do. Returns its exit status, once nobody uses the control file.
int run_custodian();

}  // namespace arckfs_internal::hosted
