#include "frontends/fuse/caller.h"

#include <unistd.h>

#include "controller/rendezvous/user_namespace.h"

namespace arckfs_internal::mounted {

FileAs::FileAs(fuse_req_t request, fuse_ino_t inode) : arck::File(open_inode(request, inode)) {
  if (geteuid() != 0) return;
  const fuse_ctx& caller = *fuse_req_ctx(request);
  int count = caller.uid != 0 ? 32 : 0;
  while (count > std::ssize(groups_)) {
    groups_.resize(count);
    count = fuse_req_getgroups(request, count, groups_.data());
  }
  groups_.resize(std::max(count, 0));
  who_ = {caller.uid, caller.gid, static_cast<uint32_t>(groups_.size()), groups_.data()};
  // The kernel names the caller by the ids of the server's user namespace.
  static const controller::UserNamespace* const space = controller::UserNamespace::current();
  if (space != nullptr) {
    who_.uid = space->users.to_outside(caller.uid);
    who_.gid = space->groups.to_outside(caller.gid);
    for (gid_t& group : groups_) group = space->groups.to_outside(group);
    who_.unusual_caps = (caller.uid == 0) != (who_.uid == 0) ? ARCKFS_ALL_CAPS : 0;
    who_.maps = &space->maps;
  }
  libfs::act_as(get(), &who_);
}

// A chown that names nobody clears the set-ID bits in whatever the mode has become.
void drop_privilege(fuse_req_t request, const arck::File& file) {
  if (fuse_req_ctx(request)->uid != geteuid() &&
      (file.stat()->st_mode & (S_ISUID | S_ISGID)) != 0) {
    file.chown("", ~0U, ~0U, AT_EMPTY_PATH).value();
  }
}

}  // namespace arckfs_internal::mounted
