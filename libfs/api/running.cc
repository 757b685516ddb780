// Keeps a file from being both a running program and open for writing.
#include "libfs/api/parts.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {

int check_no_writers(arckfs_file* file) {
  return with_node(file, [&](Call& call, Node& node) {
    const arckfs_control& control = call.client.control;
    for (const arckfs_opened& entry : std::span(control.opens, load_once(control.opens_used))) {
      if (load_once(entry.inode) == uint32_t{node.inode} &&
          load_once(entry.generation) == node.generation &&
          (load_once(entry.needed) & ARCKFS_MAY_WRITE) != 0) {
        return fail(ETXTBSY);
      }
    }
    return kDone;
  });
}

int deny_writes(arckfs_file* file) { return check_no_writers(file); }

}  // namespace arckfs_internal::libfs
