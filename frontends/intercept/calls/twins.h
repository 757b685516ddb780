// Unix sockets in a pool that is not mounted.
//
// The kernel can bind a socket only to a file of its own, so a bound node has a twin: a socket file
// in /dev/shm, named after the node's identity, and so unaffected by links and renames. The twin
// has the node's owner, and a mode that admits nobody whom the node, a directory above it or the
// pool's own file would keep out. The kernel enforces that, whatever a client runs. The mode
// cannot follow later changes to those directories, so under the kernel controller it admits only
// the owner. A twin with another owner is an impostor, and is ignored.
//
// The functions that take a node are called inside a Section.
#pragma once

#include <arckfs/arckfs.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string_view>

namespace arckfs_internal::preload {

// Binds `socket` for a new node, which the program knows as `name`. Returns 0 or a negative errno.
int bind_twin(int socket, arckfs_file* node, std::string_view name);
// Returns an O_PATH descriptor of the host, or fails as connect() would.
int open_twin(arckfs_file* node);
// After a change to the mode or the owner of a node that `owner_before` had.
void update_twin(arckfs_file* node, uid_t owner_before);
// For a node that has lost its last name.
void remove_twin(arckfs_file* node);
// Removes those of this user's twins, of any pool, whose sockets have been closed.
void sweep_twins();

// If the kernel gave the address of a twin, puts the name that was bound in its place. The bytes
// after the address are zero.
void restore_bound_name(sockaddr_storage& received, socklen_t& bytes);

}  // namespace arckfs_internal::preload
