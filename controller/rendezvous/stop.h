// Brings a pool to rest, whichever controller has it.
#pragma once

#include <string>

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::controller {

// Has the pool's verifier settle everything, remove its shared memory and exit, and waits for that.
// Says whether one was running. Fails with EBUSY while programs are attached.
Result<bool> stop_verifier(const std::string& path);

// The same for any file, pool or not. Clients and verifiers stay out while `fd` is open.
Result<bool> take_out_of_service(const std::string& path, const Descriptor& fd);

// Takes kVerifierLock, if need be from a verifier that was started on demand. Its clients stay.
bool take_over(const hosted::PoolFile& pool);

}  // namespace arckfs_internal::controller
