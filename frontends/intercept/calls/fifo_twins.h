// The twin of a FIFO is a directory of the host's that holds a FIFO, its pipe. It is made when the
// node is first opened.
//
// A twin must not be swept while it is in use, or two openers would get different pipes. Two locks
// tell of that, and the kernel ends each with its holder:
//
//   From before it finds the pipe until it has opened it, an opener shares the directory's flock.
//   A sweeper takes that alone, so the descriptor with which it looks wakes no waiting opener.
//
//   An open pipe has an open-file lock on one byte, far beyond any that a program would name. The
//   lock follows the descriptor through dup, fork, exec and sockets.
//
// Everything here is used inside a Section.
#pragma once

#include <arckfs/libfs.h>

#include <atomic>
#include <optional>
#include <string>

#include "frontends/intercept/calls/temporary.h"

namespace arckfs_internal::preload {

// A pipe has the sticky bit, which means nothing to a FIFO. Only such a file needs a closer look.
inline bool may_be_pipe_of_twin(mode_t mode) { return S_ISFIFO(mode) && (mode & S_ISVTX) != 0; }

// The same for a descriptor. It needs no Section.
inline bool looks_like_pipe_of_twin(int descriptor) {
  struct stat status {};
  return kernel(SYS_fstat, descriptor, &status) == 0 && may_be_pipe_of_twin(status.st_mode);
}

// The bytes that mark a pipe as in use start here. A program's own locks are made to end here.
inline constexpr off_t kFirstMark = INT64_MAX - (off_t{1} << 48);

// Closing a pipe ends the process's record locks on it, so one that has taken any looks into none.
inline constinit std::atomic<bool> has_locked_pipe = false;

// Opens the node's twin for flock(), and makes it if there is none. Fails as find_pipe() does, so
// nobody waits for the flock of an impostor.
Temporary open_fifo_twin(arckfs_file* node);
// Returns an O_PATH descriptor. Fails with ENOENT if the twin has been swept, and with EACCES if it
// is an impostor. The pipe stays the twin's only while the caller shares its flock.
Temporary find_pipe(arckfs_file* node, int twin);
// Keeps the twin for as long as the pipe, just opened with these flags, stays open.
void mark_pipe_in_use(int pipe, int flags);

// The node that a descriptor of the host stands for, if it is the pipe of one of this pool's FIFOs.
std::optional<arckfs_node> node_of_pipe(int descriptor);

// After a change to the mode or the owner of a node that `owner_before` had.
void update_fifo_twin(arckfs_file* node, uid_t owner_before);
// Removes the twin if nobody is using it, and says whether it did.
bool sweep_fifo_twin(const std::string& path);

}  // namespace arckfs_internal::preload
