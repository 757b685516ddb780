// Locks are taken in the pool, where every other client meets them.
#include <sys/file.h>

#include "frontends/fuse/server.h"

namespace arckfs_internal::mounted {
namespace {

// A process's shared and exclusive locks must be on one file, so that has all the access it can
// get.
std::shared_ptr<LockOwner> new_lock_owner(const arck::File& opened) {
  arck::Result<arck::File> file = opened.reopen(O_RDWR);
  if (!file) {
    arckfs_file* same = nullptr;
    const int error = libfs::reopen_as_is(opened.get(), &same);
    file = {error, arck::File(same)};
  }
  return std::make_shared<LockOwner>(LockOwner{std::move(file).value(), 0});
}

std::shared_ptr<LockOwner> lock_owner(fuse_req_t request, fuse_ino_t inode,
                                      const fuse_file_info* opened, int more_takers = 0) {
  Server& server = server_of(request);
  const std::pair key(inode, opened->lock_owner);
  // Opening and closing a file may wait for the controller, so neither is done under the mutex.
  for (std::shared_ptr<LockOwner> made;; made = new_lock_owner(file_of(opened))) {
    const Guard lock(server.locks_mutex);
    if (made == nullptr && !server.lock_owners.contains(key)) continue;
    const std::shared_ptr<LockOwner>& owner =
        server.lock_owners.try_emplace(key, made).first->second;
    owner->taken_through = opened->fh;
    owner->takers += more_takers;
    return owner;
  }
}

void test_record_lock(fuse_req_t request, fuse_ino_t inode, fuse_file_info* opened,
                      struct flock* range) {
  if (std::shared_ptr<LockOwner> moved = state_of(opened).move.introduce_lock_owner()) {
    Server& server = server_of(request);
    const Guard lock(server.locks_mutex);
    server.lock_owners[{inode, opened->lock_owner}].swap(moved);
  }
  range->l_pid = 0;
  struct flock found = lock_owner(request, inode, opened)->file.lock(F_OFD_GETLK, *range).value();
  found.l_pid = std::max(found.l_pid, 0);
  fuse_reply_lock(request, &found);
}

void set_record_lock(fuse_req_t request, fuse_ino_t inode, fuse_file_info* opened,
                     struct flock* range, int wait) {
  range->l_pid = 0;
  if (wait != 0) Serving::let_end_by(Serving::kAnySignal);
  Server& server = server_of(request);
  const std::shared_ptr<LockOwner> owner = lock_owner(request, inode, opened, 1);
  const int error =
      libfs::lock_range(owner->file.get(), wait != 0 ? F_OFD_SETLKW : F_OFD_SETLK, range, true);
  {
    const Guard lock(server.locks_mutex);
    --owner->takers;
  }
  reply_with(request, arck::Result<void>(error));
}

void set_file_lock(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* opened,
                   int operation) {
  const std::shared_ptr<LockOwner> moved = state_of(opened).move.lock_owner();
  const arck::File& file = moved != nullptr ? moved->file : file_of(opened);
  if ((operation & LOCK_NB) == 0) Serving::let_end_by(Serving::kAnySignal);
  reply_with(request, file.flock(operation));
}

// Closing any of its descriptors for a file drops all of a process's locks on it.
void drop_process_locks(fuse_req_t request, fuse_ino_t inode, fuse_file_info* opened) {
  Server& server = server_of(request);
  std::shared_ptr<LockOwner> owner;
  bool stays = false;  // for another thread of that process, which is waiting for a lock
  {
    const Guard lock(server.locks_mutex);
    if (const auto at = server.lock_owners.find({inode, opened->lock_owner});
        at != server.lock_owners.end()) {
      owner = at->second;
      stays = owner->takers != 0;
      if (!stays) server.lock_owners.erase(at);
    }
  }
  struct flock all {};
  all.l_type = F_UNLCK;
  if (stays) libfs::lock_range(owner->file.get(), F_OFD_SETLK, &all, false);
  owner = {};
  fuse_reply_err(request, 0);
}

}  // namespace

// Every process that had the open file has closed it, and so dropped its own locks. Those that are
// still owned through it are the open file's.
void drop_open_file_locks(Server& server, fuse_ino_t inode, const fuse_file_info* opened) {
  const Guard lock(server.locks_mutex);
  auto& owners = server.lock_owners;
  for (auto at = owners.lower_bound({inode, 0}); at != owners.end() && at->first.first == inode;) {
    const LockOwner& owner = *at->second;
    at = owner.taken_through == opened->fh && owner.takers == 0 ? owners.erase(at) : std::next(at);
  }
}

void add_lock_handlers(fuse_lowlevel_ops& operations) {
  operations.getlk = kServed<test_record_lock>;
  operations.setlk = kServed<set_record_lock>;
  operations.flock = kServed<set_file_lock>;
  operations.flush = drop_process_locks;
}

}  // namespace arckfs_internal::mounted
