#include "admin/mkfs/blank.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include <filesystem>

#include "controller/rendezvous/stop.h"

namespace arckfs_internal::admin {
namespace {

struct Kind {
  explicit Kind(int fd) : known(fstat(fd, &info) == 0 && fstatfs(fd, &room) == 0) {}
  bool is_file() const { return S_ISREG(info.st_mode); }

  struct stat info {};
  struct statfs room {};
  const bool known;
};

bool is_same_file(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  std::array<struct stat, 2> info{};
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  if (stat(one.c_str(), &info[0]) != 0 || stat(other.c_str(), &info[1]) != 0) {
    return resolved(one) == resolved(other);
  }
  return S_ISCHR(info[0].st_mode)
             ? info[0].st_rdev == info[1].st_rdev
             : info[0].st_dev == info[1].st_dev && info[0].st_ino == info[1].st_ino;
}

// What is about to be zeroed has nothing to lose.
Status clear_between(int fd, const Device& device, uint64_t from, uint64_t to) {
  const Health health = health_of(fd, device, device.native());
  if (health.poison_is_hidden && device.is_raw()) {
    return Failure{EPERM, "its region has poison that only root can locate; run this as root"};
  }
  for (const auto [offset, bytes] : health.poison) {
    const uint64_t start = std::max(offset, from);
    const uint64_t end = std::min(offset + bytes, to);
    if (start >= end) continue;
    RETURN_IF_FAILED(clear_poison(fd, {start, end - start}));
  }
  return kOk;
}

Status erase(int fd, uint64_t bytes, mode_t mode) {
  const Kind kind(fd);
  if (!kind.is_file()) {
    Device device = VALUE_OR_RETURN(Device::map(fd));
    // The superblocks go first, or a cut could leave a pool with cleared pages in it.
    for (const uint64_t end : {uint64_t{sizeof(Superblocks)}, bytes}) {
      RETURN_IF_FAILED(clear_between(fd, device, 0, end));
      erase_memory(device.base(), end, device.native());
    }
    return kOk;
  }
  // The new mode must never apply to the old contents, so the first call only tries the right.
  if (fchmod(fd, kind.info.st_mode) != 0) return system_failure("cannot set the mode");
  if (ftruncate(fd, 0) != 0 || fsync(fd) != 0) return system_failure("cannot empty the file");
  if (fchmod(fd, mode) != 0) return system_failure("cannot set the mode");
  forgo_copy_on_write(fd);
  return extend_with_zeros(fd, 0, bytes);
}

// Whoever takes the default on such a device expects what its name promises.
Status check_durable(int fd, Persistence asked) {
  if (asked != Persistence::kAuto || Kind(fd).is_file()) return kOk;
  if (!VALUE_OR_RETURN(Device::map(fd)).needs_host_flush()) return kOk;
  return Failure{EMEDIUMTYPE, std::string(kNeedsHostFlush) +
                                  "; use a file on a file system there, or --persistence volatile"};
}

}  // namespace

void erase_memory(std::byte* base, uint64_t bytes, Persistence mode) {
  Medium medium(base, bytes, mode);
  for (arckfs_superblock& copy : *reinterpret_cast<Superblocks*>(base)) medium.store(copy.magic, 0);
  medium.fence();  // from here on, a crash leaves no pool rather than a damaged one
  medium.zero(base, bytes);
}

Result<uint64_t> size_for(int fd, uint64_t wanted, uint64_t besides) {
  const Kind kind(fd);
  if (!kind.known) return system_failure("cannot examine it");
  uint64_t bytes = wanted & -kHugePageBytes;
  if (bytes > kMaxPoolBytes) return Failure{EFBIG, "too large: a pool must be under 16 TiB"};
  if (!kind.is_file()) {
    Device device = VALUE_OR_RETURN(Device::map(fd));
    if (bytes > device.bytes()) {
      return Failure{ENOSPC, "too little room: the device holds " + in_mebibytes(device.bytes())};
    }
    if (wanted == 0) bytes = device.bytes();
  }
  if (kind.is_file() && wanted == 0) return Failure{EINVAL, "it is not a DAX device"};
  if (bytes < kMinPoolBytes) {
    return Failure{EINVAL, "too small: a pool needs at least " + in_mebibytes(kMinPoolBytes)};
  }
  const uint64_t free = kind.room.f_bavail * kind.room.f_frsize + kind.info.st_blocks * 512;
  if (kind.is_file() && kind.room.f_blocks != 0 && free < bytes + besides) {
    return Failure{ENOSPC, "too little room: the file system has " + in_mebibytes(free) +
                               " free, and the pool needs " + in_mebibytes(bytes + besides)};
  }
  return bytes;
}

// Every page is allocated now: a store to a hole in a full file system would kill the program.
Status extend_with_zeros(int fd, uint64_t kept, uint64_t bytes) {
  const bool is_file = Kind(fd).is_file();
  if (is_file) {
    const auto start = static_cast<off_t>(kept);
    if (ftruncate(fd, start) != 0) return system_failure("cannot set the file's size");
    errno = posix_fallocate(fd, start, static_cast<off_t>(bytes - kept));
    if (errno != 0 || fsync(fd) != 0)
      return system_failure("cannot allocate " + in_mebibytes(bytes));
  }
  Device device = VALUE_OR_RETURN(Device::map(fd));
  RETURN_IF_FAILED(clear_between(fd, device, kept, bytes));
  if (!is_file) {
    Medium medium(device.base(), bytes, device.native());
    medium.zero(device.base() + kept, bytes - kept);
    medium.fence();
  }
  // Until a block has been written, the first store to it waits for the file system's journal.
  if (device.synchronous() && !populate(device.base() + kept, bytes - kept)) {
    return system_failure("cannot write to it");
  }
  device.gather_huge_pages();
  return kOk;
}

// A new file has no name until it is complete, so nothing is left if this process is killed.
Status Blanks::claim(DeviceFile& file, bool force) {
  struct stat info {};
  if (lstat(file.path.c_str(), &info) != 0) {
    const std::filesystem::path folder = std::filesystem::path(file.path).parent_path() / ".";
    Descriptor& directory = directories_[files_.size() - 1];
    directory = Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory.valid()) return system_failure("cannot open its directory");
    file.fd = Descriptor(openat(directory.get(), ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
    return file.fd.valid() ? Status(kOk) : system_failure("cannot create a file there");
  }
  if (!force) return Failure{EEXIST, "it exists already"};
  file.fd = Descriptor(open(file.path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!file.fd.valid() || fstat(file.fd.get(), &info) != 0) return system_failure("cannot open it");
  if (!S_ISREG(info.st_mode) && !is_dax_device(info)) {
    return Failure{EMEDIUMTYPE, "not a regular file or a DAX device"};
  }
  Result<bool> stopped = controller::take_out_of_service(file.path, file.fd);
  return stopped.ok() ? Status(kOk) : stopped.failure();
}

Status Blanks::add(const std::string& path, uint64_t wanted, bool force,
                   arckfs_geometry& geometry) {
  const size_t number = files_.size();
  const auto refusal = [&](Failure why) { return about_device(files_, number, std::move(why)); };
  const bool repeated = std::ranges::any_of(
      files_, [&](const DeviceFile& other) { return is_same_file(other.path, path); });
  DeviceFile& file = files_.emplace_back(DeviceFile{path, Descriptor()});
  if (repeated) return refusal({EBUSY, "the pool has it already"});
  if (number == ARCKFS_MAX_DEVICES) {
    return Failure{E2BIG, "a pool has at most " + std::to_string(ARCKFS_MAX_DEVICES) + " devices"};
  }
  if (Status claimed = claim(file, force); !claimed.ok()) return refusal(claimed.failure());
  const Kind kind(file.fd.get());
  const Kind first(files_[0].fd.get());
  if (kind.is_file() != first.is_file() ||
      (kind.is_file() && kind.room.f_type != first.room.f_type)) {
    return refusal({EMEDIUMTYPE, "it is another kind of memory than the first device"});
  }
  uint64_t besides = 0;
  for (size_t earlier = kept_; earlier < number; ++earlier) {
    const struct stat other = Kind(files_[earlier].fd.get()).info;
    const uint64_t needed = device_bytes(geometry, earlier);
    if (other.st_dev != kind.info.st_dev) continue;
    besides += needed - std::min<uint64_t>(needed, other.st_blocks * S_BLKSIZE);
  }
  Result<uint64_t> bytes = size_for(file.fd.get(), wanted, besides);
  if (!bytes.ok()) return refusal(bytes.failure());
  if (extend_geometry(geometry, number, *bytes)) return kOk;
  return Failure{EFBIG, "too large: a pool must be under 16 TiB, in at most 64 parts"};
}

Result<Storage> Blanks::prepare(const arckfs_superblock& superblock, mode_t mode) {
  const size_t count = files_.size();
  for (size_t number = kept_; number < count; ++number) {
    const Status durable =
        check_durable(files_[number].fd.get(), static_cast<Persistence>(superblock.persistence));
    if (!durable.ok()) return about_device(files_, number, durable.failure());
  }
  for (size_t number = kept_; number < count; ++number) {
    const Status erased =
        erase(files_[number].fd.get(), device_bytes(superblock.geometry, number), mode);
    if (!erased.ok()) return about_device(files_, number, erased.failure());
    const Kind first(files_[0].fd.get());
    if (number != 0 && first.is_file() &&
        fchown(files_[number].fd.get(), first.info.st_uid, first.info.st_gid) != 0) {
      return about_device(files_, number, system_failure("cannot give it the pool's owner"));
    }
  }
  Result<Storage> storage = Storage::map(std::move(files_), superblock);
  for (size_t number = kept_; storage.ok() && number < count; ++number) {
    RETURN_IF_FAILED(storage->enrol(number));
  }
  return storage;
}

Status Blanks::publish(const Storage& storage) const {
  RETURN_IF_FAILED(written(storage.pool_medium()));
  const DeviceFiles& files = storage.files();
  for (size_t number = files.size(); number-- > kept_;) {
    const auto& [path, fd] = files[number];
    const Descriptor& directory = directories_[number];
    const std::string self = "/proc/self/fd/" + std::to_string(fd.get());
    if ((!Kind(fd.get()).is_file() || fsync(fd.get()) == 0) &&
        (!directory.valid() ||
         (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0 &&
          fsync(directory.get()) == 0))) {
      continue;
    }
    const Failure failure = about_device(files, number, system_failure("cannot create it"));
    while (++number < files.size()) {
      if (directories_[number].valid()) unlink(files[number].path.c_str());
    }
    return failure;
  }
  return kOk;
}

}  // namespace arckfs_internal::admin
