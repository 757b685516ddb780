#include "frontends/fuse/move.h"

#include "libfs/internal.h"

namespace arckfs_internal::mounted {

using frontends::MoveEnd;

// The kernel has checked the caller's access to `own`, and all data goes through that.
int Move::begin(arckfs* fs, const arck::File& own, const arckfs_ticket& ticket) {
  arckfs_file* imported = nullptr;
  if (const int error = libfs::import_offered(fs, ticket, &imported)) return error;
  arck::File file(imported);
  if (file.stat().value().st_ino != own.stat().value().st_ino ||
      ((file.flags().value() ^ own.flags().value()) & (O_ACCMODE | O_PATH)) != 0) {
    return -ENOENT;
  }
  const Guard lock(mutex_);
  if (moving_ != nullptr) return -EBUSY;
  moving_ = std::make_shared<LockOwner>(LockOwner{std::move(file), 0});
  return 0;
}

bool Move::is_named_by(int64_t end) {
  const std::shared_ptr<LockOwner> moving = lock_owner();
  return moving != nullptr &&
         libfs::ticket_of(moving->file.get()).opaque[0] == MoveEnd::decode(end).share;
}

off_t Move::finish(int64_t end) {
  if (!is_named_by(end)) return -ENXIO;
  const Guard lock(mutex_);
  if (offset_) return -EALREADY;
  arckfs_file* const file = moving_->file.get();
  if (!marked_) {
    const int error = libfs::mark_as_moved(file, MoveEnd::kCompared, MoveEnd::decode(end).flags);
    if (error != 0) return error;
    marked_ = true;
  }
  const off_t offset = libfs::take_offset(file);
  if (offset >= 0) offset_ = offset;
  return offset;
}

std::shared_ptr<LockOwner> Move::lock_owner() {
  const Guard lock(mutex_);
  return moving_;
}

std::shared_ptr<LockOwner> Move::introduce_lock_owner() {
  const Guard lock(mutex_);
  return moving_ != nullptr && !std::exchange(introduced_, true) ? moving_ : nullptr;
}

off_t Move::true_cookie(off_t cookie) {
  const Guard lock(mutex_);
  return cookie == frontends::kMovedCookie ? offset_.value_or(cookie) : cookie;
}

}  // namespace arckfs_internal::mounted
