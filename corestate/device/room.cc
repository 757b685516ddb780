#include "corestate/device/room.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

namespace arckfs_internal::inline corestate {
namespace {

// The blocks that a file lacks, or shares with another.
struct Needs {
  struct Range {
    uint64_t offset;
    uint64_t bytes;
    int mode;  // for fallocate()
  };

  void add(uint64_t from, uint64_t to, int mode) {
    if (from >= to) return;
    ranges.push_back({from, to - from, mode});
    bytes += to - from;
  }

  std::vector<Range> ranges;
  uint64_t bytes = 0;
  bool copies_on_write = false;
  uint64_t bytes_free = UINT64_MAX;
};

// Adds the file's holes and shared extents to `needs`. False if its file system does not list them.
bool find_in_extents(int fd, uint64_t bytes, bool can_unshare, Needs& needs) {
  constexpr uint32_t kBatch = 256;
  std::vector<uint64_t> memory((sizeof(fiemap) + kBatch * sizeof(fiemap_extent)) / 8);
  auto* const list = reinterpret_cast<fiemap*>(memory.data());
  for (uint64_t at = 0; at < bytes;) {
    list->fm_start = at;
    list->fm_length = bytes - at;
    list->fm_extent_count = kBatch;
    if (ioctl(fd, FS_IOC_FIEMAP, list) != 0) return false;
    for (uint32_t i = 0; i < list->fm_mapped_extents; ++i) {
      const fiemap_extent& extent = list->fm_extents[i];
      const uint64_t start = std::clamp<uint64_t>(extent.fe_logical, at, bytes);
      needs.add(at, start, 0);
      at = std::clamp<uint64_t>(extent.fe_logical + extent.fe_length, start, bytes);
      if ((extent.fe_flags & FIEMAP_EXTENT_SHARED) == 0) continue;
      if (can_unshare) needs.add(start, at, FALLOC_FL_UNSHARE_RANGE);
      needs.copies_on_write = !can_unshare;
    }
    if (list->fm_mapped_extents < kBatch) needs.add(std::exchange(at, bytes), bytes, 0);
  }
  return true;
}

Needs needs_of(int fd, uint64_t bytes) {
  Needs needs;
  struct stat info {};
  struct statfs file_system {};
  if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || fstatfs(fd, &file_system) != 0) {
    return needs;
  }
  const bool is_btrfs = static_cast<uint32_t>(file_system.f_type) == BTRFS_SUPER_MAGIC;
  if (!find_in_extents(fd, bytes, !is_btrfs, needs)) {
    // Allocating what is there already takes no room.
    const uint64_t held = info.st_blocks * S_BLKSIZE;
    needs = {};
    if (held < static_cast<uint64_t>(info.st_size)) needs.add(0, bytes, 0);
    needs.bytes -= std::min(needs.bytes, held);
  }
  int flags = 0;
  if (is_btrfs && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_NOCOW_FL) == 0) {
    needs.copies_on_write = true;
  }
  if (file_system.f_blocks != 0) needs.bytes_free = file_system.f_bavail * file_system.f_frsize;
  return needs;
}

Failure too_little_room(const char* why, uint64_t needed, uint64_t free) {
  constexpr uint64_t kRoundUp = (1 << 20) - 1;
  return {ENOSPC, std::string("too little room: ") + why + ", so it needs " +
                      in_mebibytes(needed + kRoundUp) + ", and the file system has " +
                      in_mebibytes(free) + " free"};
}

}  // namespace

std::string in_mebibytes(uint64_t bytes) { return std::to_string(bytes >> 20) + " MiB"; }

bool may_need_room(int fd, uint64_t bytes) {
  const Needs needs = needs_of(fd, bytes);
  return !needs.ranges.empty() || needs.copies_on_write;
}

Status reserve_room(int fd, uint64_t bytes, bool guarded) {
  const Needs needs = needs_of(fd, bytes);
  if (needs.bytes > needs.bytes_free) {
    return too_little_room("its file has holes or shares blocks with a copy", needs.bytes,
                           needs.bytes_free);
  }
  bool copies_on_write = needs.copies_on_write;
  for (const auto [offset, length, mode] : needs.ranges) {
    int result = 0;
    do {
      result = fallocate(fd, mode, static_cast<off_t>(offset), static_cast<off_t>(length));
    } while (result != 0 && errno == EINTR);
    if (result != 0 && errno != EOPNOTSUPP) return system_failure("cannot allocate its file");
    copies_on_write = copies_on_write || result != 0;
  }
  if (guarded || !copies_on_write) return kOk;
  const uint64_t free = needs_of(fd, bytes).bytes_free;
  if (free >= bytes) return kOk;
  return too_little_room("its file is copied as it is written", bytes, free);
}

void forgo_copy_on_write(int fd) {
  int flags = 0;
  if (ioctl(fd, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags = (flags | FS_NOCOW_FL) & ~(FS_COMPR_FL | FS_NOCOMP_FL);
  ioctl(fd, FS_IOC_SETFLAGS, &flags);
}

Status make_private_without_holes(const Window& window) {
  constexpr uint64_t kMostMappings = 256;  // shorter runs of data are read instead
  const auto failure = [] { return system_failure("cannot read the pool"); };
  struct statfs file_system {};
  if (fstatfs(window.fd, &file_system) != 0) return failure();
  if (file_system.f_type != TMPFS_MAGIC) return window.make_private() ? Status(kOk) : failure();

  if (mmap(window.at, window.bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != window.at) {
    return failure();
  }
  madvise(window.at, window.bytes, MADV_DONTDUMP);
  const auto end = static_cast<off_t>(window.offset + window.bytes);
  for (auto at = static_cast<off_t>(window.offset); at < end;) {
    at = lseek(window.fd, at, SEEK_DATA);
    if (at < 0) return errno == ENXIO ? Status(kOk) : failure();
    const off_t hole = std::min(lseek(window.fd, at, SEEK_HOLE), end);
    if (hole < 0) return failure();
    while (at < hole) {
      const Window data{window.at + (at - window.offset), static_cast<size_t>(hole - at), window.fd,
                        static_cast<uint64_t>(at)};
      const bool mapped = data.bytes >= window.bytes / kMostMappings && data.make_private();
      const ssize_t done = mapped ? hole - at : pread(window.fd, data.at, data.bytes, at);
      if (done <= 0) return failure();
      at += done;
    }
  }
  return kOk;
}

}  // namespace arckfs_internal::inline corestate
