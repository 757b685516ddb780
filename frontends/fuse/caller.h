// Root's mount does some things as the user who asked.
#pragma once

#include "controller/abi/permission.h"
#include "frontends/fuse/server.h"

namespace arckfs_internal::mounted {

// A file whose calls on paths are made as the request's user. A new file must be that user's from
// the start; and since the kernel checked, a name may have come to lead to another's file, or a
// file to have another owner.
class FileAs : public arck::File {
 public:
  FileAs(fuse_req_t request, fuse_ino_t inode);
  FileAs(const FileAs&) = delete;

 private:
  std::vector<gid_t> groups_;
  arckfs_credentials who_{};
};

// Clears the set-ID bits before another user's change to the data. The server's own write, as root,
// would leave them, and the kernel clears only those that it knows of.
void drop_privilege(fuse_req_t request, const arck::File& file);

}  // namespace arckfs_internal::mounted
