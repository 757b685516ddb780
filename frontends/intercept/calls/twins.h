// Unix sockets and FIFOs in a pool that is not mounted.
//
// The kernel can bind a socket, or open a pipe, only by a file of its own. So such a node has a
// twin in /dev/shm, which is named after the node's identity, and so unaffected by links and
// renames. twin_access.h says whom a twin admits.
//
// Everything here is used inside a Section.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "frontends/intercept/calls/temporary.h"
#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {

inline constexpr std::string_view kSocketTwinPrefix = "/dev/shm/.arckfs-socket-";
inline constexpr std::string_view kFifoTwinPrefix = "/dev/shm/.arckfs-fifo-";

// Set once the process has made or reached a twin.
inline constinit std::atomic<bool> uses_twins = false;

// The prefix, then the pool's fingerprint, and the node's inode and generation, as fields.
std::string twin_path(std::string_view prefix, arckfs_file* node);

// A new directory beside the twins, which only its maker can enter. A twin is prepared there, and
// then appears whole. The directory is removed at the end, if it is still there and empty.
class Nursery {
 public:
  Nursery();
  Nursery(const Nursery&) = delete;
  ~Nursery() { kernel(SYS_rmdir, path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }
  // An O_PATH descriptor, or a negative errno.
  [[nodiscard]] int get() const { return opened_.get(); }

 private:
  std::string path_;
  Temporary opened_;
};

// Removes those of this user's twins, of any pool, that nobody is using. Returns how many twins
// are left.
size_t sweep_twins();

// Runs `visit` on each name in a directory of the host. False if it could not list them all.
bool for_each_host_name(const char* path, const std::function<void(std::string_view)>& visit);

// Opens what the path names, with O_PATH. Returns 0 or a negative errno.
int open_node(const Place& place, int flags, FileRef& out);
// Empty unless the path names a socket or a FIFO, whose status it then fetches.
FileRef find_twinned(const Place& place, int flags, struct stat& status);

// After a change to the mode or the owner of a node whose status was `before`.
void update_twin(arckfs_file* node, const struct stat& before);

// Runs `change()`, which sets the mode or the owner of what the path names.
template <typename Change>
int change_access(const Place& place, int flags, Change change) {
  struct stat before;
  const FileRef node = find_twinned(place, flags, before);
  const int result = change();
  if (node && result == 0) update_twin(node.get(), before);
  return result;
}

// As arckfs_unlink(). Only a process that uses twins pays for a look at the file.
int unlink_with_twin(const Place& place, int flags);

}  // namespace arckfs_internal::preload
