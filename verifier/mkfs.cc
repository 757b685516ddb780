#include "verifier/mkfs.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "controller/hosted/platform.h"
#include "controller/hosted/stop.h"
#include "corestate/device.h"
#include "corestate/superblock.h"
#include "verifier/calls/directory_edit.h"

namespace arckfs_internal {
namespace {

std::string in_mebibytes(uint64_t bytes) { return std::to_string(bytes >> 20) + " MiB"; }

// Those who can open the pool can use its root. If that is everyone, it is sticky, like /tmp.
mode_t root_mode(mode_t pool_mode) {
  return S_IFDIR | 0755 | (pool_mode & (S_IWGRP | S_IWOTH)) |
         ((pool_mode & S_IWOTH) != 0 ? S_ISVTX : 0);
}

Status check_size(uint64_t bytes) {
  if (bytes < kMinPoolBytes) {
    return Failure{EINVAL, "too small: a pool needs at least " + in_mebibytes(kMinPoolBytes)};
  }
  if (bytes > kMaxPoolBytes) return Failure{EFBIG, "too large: a pool must be under 16 TiB"};
  return kOk;
}

// Every page is allocated now: a store to a hole in a full file system would kill the program.
Status allocate(int fd, uint64_t bytes, mode_t mode) {
  struct statvfs room {};
  struct stat info {};
  if (fstatvfs(fd, &room) != 0 || fstat(fd, &info) != 0) {
    return system_failure("cannot examine the file system");
  }
  const uint64_t free = room.f_bavail * room.f_frsize + info.st_blocks * 512;
  if (room.f_blocks != 0 && free < bytes) {
    return Failure{ENOSPC, "too little room: the file system has " + in_mebibytes(free) +
                               " free, and the pool needs " + in_mebibytes(bytes)};
  }
  // The new mode must never apply to the old contents, so the first call only tries the right.
  if (fchmod(fd, info.st_mode) != 0) return system_failure("cannot set the mode");
  if (ftruncate(fd, 0) != 0 || fsync(fd) != 0) return system_failure("cannot empty the file");
  if (fchmod(fd, mode) != 0) return system_failure("cannot set the mode");
  errno = posix_fallocate(fd, 0, static_cast<off_t>(bytes));
  if (errno != 0) return system_failure("cannot allocate " + in_mebibytes(bytes));
  return kOk;
}

Result<Formatted> format_open(int fd, bool dax, const FormatOptions& options) {
  uint64_t bytes = options.bytes & -kHugePageBytes;
  // Whatever can refuse does so before anything is destroyed.
  const bool whole = dax && options.bytes == 0;
  if (Status fits = whole ? kOk : check_size(bytes); !fits.ok()) return fits.failure();
  if (Status allocated = dax ? kOk : allocate(fd, bytes, options.mode); !allocated.ok()) {
    return allocated.failure();
  }
  Result<Device> device = Device::map(fd);
  if (!device.ok()) return device.failure();
  const Persistence mode = device->resolve(options.persistence);
  if (dax) {
    if (bytes > device->bytes()) {
      return Failure{ENOSPC, "too little room: the device holds " + in_mebibytes(device->bytes())};
    }
    if (whole) bytes = device->bytes();
    if (Status fits = check_size(bytes); !fits.ok()) return fits.failure();
    erase_memory(device->base(), bytes, mode);
  }
  device->gather_huge_pages();
  format_memory(device->base(), bytes, mode, options);
  if (!dax && fsync(fd) != 0) return system_failure("cannot write the pool");
  return Formatted{bytes, mode, device->emulates(options.persistence)};
}

Result<Formatted> overwrite(const std::string& path, const FormatOptions& options) {
  const Descriptor fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  struct stat info {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return system_failure("cannot open it");
  if (!S_ISREG(info.st_mode) && !is_dax_device(info)) {
    return Failure{EMEDIUMTYPE, "not a regular file or a DAX device"};
  }
  if (Result<bool> stopped = take_out_of_service(path, fd); !stopped.ok()) return stopped.failure();
  return format_open(fd.get(), !S_ISREG(info.st_mode), options);
}

Result<Formatted> create(const std::string& path, const FormatOptions& options) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return system_failure("cannot open its directory");
  // It has no name until it is complete, so nothing is left if this process is killed.
  const Descriptor fd(openat(directory.get(), ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
  if (!fd.valid()) return system_failure("cannot create a file there");
  Result<Formatted> formatted = format_open(fd.get(), false, options);
  const std::string self = "/proc/self/fd/" + std::to_string(fd.get());
  if (formatted.ok() &&
      (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0 ||
       fsync(directory.get()) != 0)) {
    return system_failure("cannot create it");
  }
  return formatted;
}

}  // namespace

void erase_memory(std::byte* base, uint64_t bytes, Persistence mode) {
  Medium medium(base, bytes, mode);
  for (arckfs_superblock& copy : *reinterpret_cast<Superblocks*>(base)) medium.store(copy.magic, 0);
  medium.fence();  // from here on, a crash leaves no pool rather than a damaged one
  medium.zero(base, bytes);
}

void format_memory(std::byte* base, uint64_t bytes, Persistence mode,
                   const FormatOptions& options) {
  arckfs_superblock superblock{};
  superblock.version = ARCKFS_FORMAT_VERSION;
  superblock.persistence = static_cast<uint32_t>(options.persistence);
  superblock.geometry = plan_geometry(bytes / kPageBytes);
  ARCKFS_CHECK(getentropy(superblock.uuid, sizeof superblock.uuid) == 0);
  superblock.checksum = superblock_checksum(superblock);

  Pool pool(base, superblock.geometry, mode);
  arckfs_tables tables{};
  ARCKFS_CHECK(arckfs_tables_open(&tables, as_medium(pool), base, &superblock.geometry) == 0);
  Verdict verdict(tables);
  make_directory(pool, tables, verdict, pool.root(),
                 {root_mode(options.mode), geteuid(), getegid()}, pool.root());
  for (const uint64_t& half : tables.state->secret) verdict.store(half, arckfs_random());
  verdict.commit();

  Superblocks& copies = *reinterpret_cast<Superblocks*>(base);
  for (arckfs_superblock& copy : copies) pool.copy(&copy, &superblock, sizeof copy);
  pool.fence();  // it is no pool until one store makes it a whole one
  for (arckfs_superblock& copy : copies) pool.store(copy.magic, ARCKFS_MAGIC);
  pool.fence();
}

Result<Formatted> format_pool(const std::string& path, const FormatOptions& options) {
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0) return create(path, options);
  if (!options.force) return Failure{EEXIST, "it exists already"};
  return overwrite(path, options);
}

}  // namespace arckfs_internal
