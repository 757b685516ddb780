#include "frontends/fuse/inodes.h"

namespace arckfs_internal::mounted {

fuse_ino_t Inodes::remember(const arck::File& file, const struct stat& status) {
  const arckfs_handle& handle = libfs::handle_of(file.get());
  const Guard lock(mutex_);
  Known& known =
      known_.try_emplace({handle.inode, handle.generation}, Known{handle, 0, {}}).first->second;
  ++known.lookups;
  known.last_seen = status;
  return reinterpret_cast<fuse_ino_t>(&known);
}

void Inodes::forget(fuse_ino_t number, uint64_t lookups) {
  if (number == FUSE_ROOT_ID) return;
  const Guard lock(mutex_);
  Known& known = *reinterpret_cast<Known*>(number);
  if ((known.lookups -= lookups) == 0) known_.erase({known.handle.inode, known.handle.generation});
}

fuse_ino_t Inodes::remember_offer(const arckfs_ticket& ticket, const struct stat& status) {
  const Guard lock(mutex_);
  ++offers_;
  Known& known = known_[{0, offers_}] = {{0, 0, offers_, 0}, 1, status, ticket};
  return reinterpret_cast<fuse_ino_t>(&known);
}

bool Inodes::is_offer(fuse_ino_t number) {
  return number != FUSE_ROOT_ID && reinterpret_cast<const Known*>(number)->handle.inode == 0;
}

arckfs_ticket Inodes::take_offer(fuse_ino_t number) {
  const Guard lock(mutex_);
  return std::exchange(reinterpret_cast<Known*>(number)->offered, {});
}

arck::Result<arck::File> Inodes::open(fuse_ino_t number, int flags) const {
  if (is_offer(number)) return {-ESTALE, {}};
  const arckfs_handle handle =
      number == FUSE_ROOT_ID ? arckfs_handle{} : reinterpret_cast<const Known*>(number)->handle;
  arckfs_file* file = nullptr;
  const int error = libfs::open_by_handle(fs_, handle, flags, &file);
  return {error, arck::File(file)};
}

struct stat Inodes::status(fuse_ino_t number) {
  const arck::Result<arck::File> file = open(number, O_PATH);
  if (number == FUSE_ROOT_ID) return file->stat().value();
  const bool gone = file.error() == ESTALE;
  const auto now = gone ? std::nullopt : std::optional(file->stat().value());
  const Guard lock(mutex_);
  struct stat& last_seen = reinterpret_cast<Known*>(number)->last_seen;
  last_seen.st_nlink = 0;
  return last_seen = now.value_or(last_seen);
}

}  // namespace arckfs_internal::mounted
