// Whom a twin admits.
//
// A twin has its node's owner, and a mode that admits nobody whom the node, a directory above it or
// the pool's own file would keep out. The kernel enforces that, whatever a client runs. The mode
// cannot follow later changes to those directories, so under the kernel controller it admits only
// the owner. A twin with another owner is an impostor.
//
// There is one exception. In a hosted pool, another user may be the first to open a FIFO, and
// cannot give its twin away. That twin is no impostor if its owner and group show that its maker
// may use the node. The node's owner is then among its group or its others, so those may both read
// and write it if they may do either to the node.
//
// Everything here is used inside a Section.
#pragma once

#include <arckfs/arckfs.h>

#include <string>

namespace arckfs_internal::preload {

// Gives the host's file at `twin` its owner, group and mode. `base` has the bits that it keeps
// whatever the node's mode is. Its owner could change the mode anyway, and needs them to sweep.
void copy_access(arckfs_file* node, const std::string& twin, mode_t base);

// Whether the host's file with that status may stand for a FIFO.
bool is_genuine_fifo_twin(arckfs_file* node, const struct stat& twin);

}  // namespace arckfs_internal::preload
