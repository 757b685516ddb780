// The twin of a bound socket is the host's socket file to which it is really bound.
//
// All but restore_bound_name() are called inside a Section.
#pragma once

#include <arckfs/arckfs.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <string_view>

#include "frontends/intercept/calls/temporary.h"

namespace arckfs_internal::preload {

// Binds `socket` for a new node, which the program knows as `name`. Returns 0 or a negative errno.
int bind_twin(int socket, arckfs_file* node, std::string_view name);
// Returns an O_PATH descriptor of the host, or fails as connect() would.
Temporary open_socket_twin(arckfs_file* node);
// After a change to the mode or the owner of a node that `owner_before` had.
void update_socket_twin(arckfs_file* node, uid_t owner_before);
// Removes the twin if its socket has been closed, and says whether it did.
bool sweep_socket_twin(const std::string& path);

// If the kernel gave the address of a twin, puts the name that was bound in its place. The bytes
// after the address are zero.
void restore_bound_name(sockaddr_storage& received, socklen_t& bytes);

}  // namespace arckfs_internal::preload
