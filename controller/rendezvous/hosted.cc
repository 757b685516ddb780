#include "controller/rendezvous/hosted.h"

#include "controller/rendezvous/custodian.h"
#include "controller/rendezvous/node.h"
#include "controller/rendezvous/proc_files.h"
#include "corestate/base/hash.h"

namespace arckfs_internal::hosted {
namespace {

struct flock range(short type, off_t byte, off_t count) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = count, .l_pid = 0};
}

Result<Descriptor> open_shared(const PoolFile& pool, Kept which, const std::string& path) {
  Descriptor file(::open(path.c_str(), access_to(which) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file.valid() && errno == ENOENT) return ask_custodian(pool.identity(), which, pool.info);
  struct stat found {};
  if (!file.valid() || fstat(file.get(), &found) != 0) {
    return system_failure("cannot open the verifier's shared memory, " + path);
  }
  if (!S_ISREG(found.st_mode) || !only_for_users_of(found, pool.info)) {
    return Failure{EPERM, path + " is open to users who may not use the pool"};
  }
  return file;
}

// A copy of a pool has the same UUID, and must not share its files.
std::string shared_path(const std::string& kind, const PoolIdentity& pool) {
  return "/dev/shm/arckfs-" + kind + "-" + std::to_string(pool.device) + "-" +
         std::to_string(pool.inode) + "-" +
         std::to_string(checksum(pool.uuid.data(), pool.uuid.size()));
}

}  // namespace

bool only_for_users_of(const struct stat& shared, const struct stat& pool) {
  if ((pool.st_mode & S_IWOTH) != 0) return true;
  const bool same_group = shared.st_gid == pool.st_gid && (pool.st_mode & S_IWGRP) != 0;
  const bool trusted_owner = same_group || shared.st_uid == 0 || shared.st_uid == pool.st_uid ||
                             shared.st_uid == geteuid();
  return trusted_owner && (shared.st_mode & (same_group ? S_IWOTH : S_IWOTH | S_IWGRP)) == 0;
}

bool try_lock(int fd, short type, off_t byte, off_t count) {
  struct flock lock = range(type, byte, count);
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool is_locked(int fd, off_t byte, off_t count) {
  struct flock lock = range(F_WRLCK, byte, count);
  return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

LockedBytes find_lock(int fd, off_t byte) {
  struct flock lock = range(F_WRLCK, byte, 1);
  if (fcntl(fd, F_OFD_GETLK, &lock) != 0) return {byte, 1};
  if (lock.l_type == F_UNLCK) return {};
  return lock.l_len > 0 ? LockedBytes{lock.l_start, lock.l_len} : LockedBytes{byte, 1};
}

bool lock_as_client(const Descriptor& pool, const ControlLocks& locks) {
  return try_lock(pool.get(), F_RDLCK, kGateLock) && try_lock(pool.get(), F_RDLCK, locks.clients) &&
         try_lock(pool.get(), F_RDLCK, kClientLock);
}

Result<ControlLocks> ControlLocks::of(const Descriptor& control) {
  struct stat info {};
  if (fstat(control.get(), &info) != 0) return system_failure("cannot use /dev/shm");
  const std::array<uint64_t, 2> file{info.st_dev, info.st_ino};
  const auto place = static_cast<off_t>(checksum(&file, sizeof file) % (kControlLockBytes / 2));
  return ControlLocks{kControlLocks + 2 * place, kControlLocks + 2 * place + 1};
}

// Each range has one byte more than it needs, since a length of zero would mean all the rest.
bool ControlLocks::others_are_held(const Descriptor& pool) const {
  return is_locked(pool.get(), kControlLocks - 1, verifier - kControlLocks + 1) ||
         is_locked(pool.get(), clients + 1, kControlLocks + kControlLockBytes - clients);
}

uint32_t own_pid_space() { return controller::namespace_inode("/proc/self/ns/pid"); }

Result<uint32_t> places_in(const Descriptor& control) {
  std::array<uint32_t, 2> start{};
  static_assert(offsetof(Header, abi) == 0 && offsetof(Header, places) == sizeof start[0]);
  struct stat info {};
  if (pread(control.get(), start.data(), sizeof start, 0) < 0 || fstat(control.get(), &info) != 0) {
    return system_failure("cannot read the verifier's shared memory");
  }
  const auto [abi, places] = start;
  if (abi != 0 && abi != ARCKFS_ABI_VERSION) {
    return Failure{EPROTO, "the pool's verifier is of another version of ArckFS"};
  }
  if (abi == 0 || places == 0 || places > ARCKFS_MAX_CLIENTS ||
      info.st_size < control_bytes(places)) {
    return Failure{EIO, kTruncatedControl};
  }
  return places;
}

Result<PoolFile> PoolFile::open(const std::string& path) {
  Descriptor fd(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  return fd.valid() ? of(path, std::move(fd)) : system_failure("cannot open the pool");
}

Result<PoolFile> PoolFile::of(const std::string& path, Descriptor fd) {
  PoolFile pool{path, std::move(fd), {}, {}};
  if (fstat(pool.fd.get(), &pool.info) != 0) return system_failure("cannot open the pool");
  if (S_ISCHR(pool.info.st_mode)) RETURN_IF_FAILED(controller::refuse_second_node(pool.fd));
  pool.superblock = VALUE_OR_RETURN(read_superblock(pool.fd.get()));
  return pool;
}

std::string PoolIdentity::control_path() const { return shared_path("control", *this); }
std::string PoolIdentity::lives_path() const { return shared_path("lives", *this); }

PoolIdentity PoolFile::identity() const {
  return {info.st_dev, info.st_ino, std::to_array(superblock->uuid)};
}

Result<Descriptor> PoolFile::open_control() const {
  return open_shared(*this, Kept::kControl, control_path());
}

Result<Descriptor> PoolFile::open_keepers() const {
  return open_shared(*this, Kept::kKeepers, identity().keepers_path());
}

void PoolFile::remove_shared_files() const {
  unlink(control_path().c_str());
  unlink(identity().keepers_path().c_str());
  unlink(custodian_path(identity()).c_str());
  remove_life_files();
}

void PoolFile::remove_life_files() const {
  const std::string path = identity().lives_path();
  const Descriptor directory(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  for (uint32_t file = 0; directory.valid() && file < kMostLifeFiles; ++file) {
    unlinkat(directory.get(), std::to_string(file).c_str(), 0);
  }
  rmdir(path.c_str());
}

}  // namespace arckfs_internal::hosted
