#include "frontends/fuse/offsets.h"

#include "libfs/internal.h"

namespace arckfs_internal {

bool SharedOffset::takes(off_t start) const {
  const int flags = file.flags().value();
  if ((flags & O_APPEND) != 0) return false;  // the real descriptor may no longer append
  return (start == position && (flags & O_ACCMODE) == O_WRONLY) ||
         start == file.lseek(0, SEEK_CUR).value();
}

// The kernel has checked the caller's access to `own`, and to no other file.
int SharedOffsets::add(arckfs* fs, uint64_t handle, const arck::File& own,
                       const frontends::OffsetRequest& request) {
  arckfs_file* imported = nullptr;
  const int error = libfs::import_regular_file(fs, request.ticket, false, &imported);
  if (error != 0) return error;
  SharedOffset shared{arck::File(imported), request.position};
  if (shared.file.stat().value().st_ino != own.stat().value().st_ino) return -ENOENT;
  const Guard lock(mutex_);
  return offsets_.try_emplace(handle, std::move(shared)).second ? 0 : -EBUSY;
}

SharedOffset* SharedOffsets::find(uint64_t handle) {
  const Guard lock(mutex_);
  const auto found = offsets_.find(handle);
  return found != offsets_.end() ? &found->second : nullptr;
}

void SharedOffsets::remove(uint64_t handle) {
  decltype(offsets_)::node_type closer;  // Outlives the guard: closing may wait for the controller.
  const Guard lock(mutex_);
  closer = offsets_.extract(handle);
}

}  // namespace arckfs_internal
