// An open FIFO of the pool is a descriptor of the host: the pipe of its twin, or the FIFO in the
// mount. So the kernel moves its data, and it crosses fork, exec and sockets by itself.
#pragma once

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/calls/fifo_twins.h"
#include "frontends/intercept/calls/held_pipes.h"
#include "frontends/intercept/calls/twins.h"

namespace arckfs_internal::preload {

// Finishes an open of something that libarckfs cannot open. `descriptor` is the pool's O_PATH
// descriptor for it, which is closed. Not inside a Section.
long open_special(Call& call, int descriptor, int flags);

// False if the descriptor cannot be an open FIFO of the pool.
inline bool may_be_fifo(int descriptor) {
  return may_hold_pipes.load(std::memory_order_relaxed) && descriptor >= 0 &&
         !descriptors().claims(descriptor);
}

// The same for a call that starts with a directory and a path, and may mean the first itself.
inline bool may_mean_fifo(const Call& call, int flags) {
  const char* const path = call[1];
  return (flags & AT_EMPTY_PATH) != 0 && may_be_fifo(call[0]) &&
         (path == nullptr || (readable(path) && *path == '\0'));
}

// If the call's first argument is the pipe of a twin, fetches its node's status. Not in a Section.
[[nodiscard]] bool stat_fifo(const Call& call, struct stat& status);

// Makes a call that puts the status of its first argument, a descriptor of the host, in `out`.
inline long stat_host_descriptor(Call& call, struct stat* out) {
  const long result = call.to_kernel();
  if (result == 0 && may_be_pipe_of_twin(out->st_mode)) [[unlikely]] {
    if (struct stat status; stat_fifo(call, status)) *out = status;
  }
  return result;
}

// Makes an fcntl() that takes, releases or tests a record lock on a descriptor of the host.
long lock_host_range(Call& call);

// Opens a FIFO with O_PATH. Empty if it has been removed, or cannot be found. In a Section.
FileRef find_fifo(arckfs_node id);

// As on_open_descriptor(), for a call that sets attributes. Those of an open FIFO are its node's.
template <typename Change>
long change_open_file(int descriptor, Change change) {
  if (!may_be_fifo(descriptor)) return on_open_descriptor(descriptor, change);
  if (!looks_like_pipe_of_twin(descriptor)) return kPass;
  const Section section;
  const std::optional<arckfs_node> id = node_of_pipe(descriptor);
  if (!id) return kPass;
  FileRef node = find_fifo(*id);
  struct stat before;
  if (!node || arckfs_fstat(node.get(), &before) < 0) return -ESTALE;
  const long result = change(node);
  if (result == 0) update_twin(node.get(), before);
  return result;
}

}  // namespace arckfs_internal::preload
