// The calls of <arckfs/mman.h>.
#include <arckfs/mman.h>

#include "libfs/api/parts.h"
#include "libfs/base/no_cancel.h"
#include "libfs/internal.h"
#include "libfs/mmap/mapped_file.h"
#include "libfs/mmap/private_copy.h"

namespace arckfs_internal::libfs {
namespace {

constexpr int kPlacing = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
constexpr int kProtections = PROT_READ | PROT_WRITE | PROT_EXEC;
// The size of a huge page, which means nothing without MAP_HUGETLB.
constexpr int kIdleFlags = 31 << MAP_HUGE_SHIFT;
// What MAP_SHARED_VALIDATE accepts. MAP_SYNC holds for any mapping: its pages are durably the
// file's.
constexpr int kKnownFlags = MAP_TYPE | kPlacing | MAP_DENYWRITE | MAP_EXECUTABLE | MAP_LOCKED |
                            MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK | kIdleFlags;
// Below these, copying is quicker than a view; or than showing the pool's shared pages, which a
// fork must do again.
constexpr uint64_t kLeastViewed = 64 << 10;
constexpr uint64_t kLeastPinnedPrivately = 1 << 20;
// A file with more than this in holes gets their pages when they are touched, if it can.
constexpr int64_t kMostFilledAtOnce = 16 << 20;

bool is_page_start(const void* at) { return reinterpret_cast<uintptr_t>(at) % kPageBytes == 0; }

// Filling holes is not undone, so one that is bound to fail would leave the pool full.
bool has_room(const MappedFile& mapped, uint64_t bytes) {
  struct statvfs space {};
  return arckfs_statvfs(mapped.file->fs, &space) != 0 || bytes / kPageBytes <= space.f_bavail;
}

// Pins the region's file, and shows what that has.
int map_region(Region& region, int flags) {
  region.page = 0;
  region.shown = false;
  if (region.is_copy()) return map_private_copy(region, flags);
  MappedFile& mapped = *region.file;
  if (mapped.file->node() == nullptr) return -EIO;
  if (mapped.file->fs->client()->channel->facts().shows != Channel::Facts::kAnyPages)
    return -ENODEV;
  struct stat info {};
  if (const int error = arckfs_fstat(mapped.file, &info)) return error;
  // Only a shared mapping is worth giving holes pages for.
  if (region.is_private && bytes_in_holes(info) > 0) return map_private_copy(region, flags);
  const bool lazy = mapped.maps_on_fault();
  const bool fill = !lazy || bytes_in_holes(info) <= kMostFilledAtOnce;
  const PageIndex first = region.offset / kPageBytes;
  const PageIndex end =
      std::min(first + region.span.bytes() / kPageBytes, divide_up(info.st_size, kPageBytes));
  const int64_t least_in_holes =
      static_cast<int64_t>((end - first) * kPageBytes) - info.st_blocks * S_BLKSIZE;
  if (fill && least_in_holes > kMostFilledAtOnce && !has_room(mapped, least_in_holes)) {
    return -ENOSPC;
  }
  int error = mapped.pin(region.pin_kind(), first, end, fill);
  if (error == -ENOSPC && lazy) error = mapped.pin(region.pin_kind());
  if (error == 0 && region.is_view && !mapped.pin_for_children()) error = -EBUSY;
  if (error == 0) error = add_region(region, flags & kPlacing);
  if (error != 0 || first >= end) return error;

  const Span in_file{region.span.from, region.span.from + (end - first) * kPageBytes};
  const bool may_wait = lazy && !region.is_view;
  error = show_regions(in_file, may_wait ? Showing::kExisting : Showing::kAll);
  if (error == 0 || error == -ENXIO || (error == -ENOMEM && may_wait)) return 0;
  remove_regions(region.span);
  return error;
}

// Before the region is given this protection.
int allow(Region region, int protection) {
  if (region.is_private) {
    const bool may_stay = region.copied || (protection & (PROT_WRITE | PROT_EXEC)) == 0;
    return may_stay ? 0 : map_private_copy(region, MAP_FIXED);
  }
  if ((protection & PROT_WRITE) == 0) return 0;
  return region.file->file->writable ? region.file->pin(ARCKFS_PIN_WRITABLE_MAPPING) : -EACCES;
}

// A loader maps a whole library, and then each segment over that. Where those bytes are there
// already, as the same load put them, only their protection need change.
bool is_loaded_already(const arckfs_file& file, Span span, uint64_t offset, int flags) {
  constexpr int kAgain = MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE;
  if ((flags & ~MAP_EXECUTABLE) != kAgain) return false;
  uintptr_t next = span.from;
  for (const Region& part : regions_in(span)) {
    if (std::exchange(next, part.span.to) != part.span.from || !part.is_as_loaded || !part.forks ||
        part.file->file->node() != file.node() ||
        part.offset != offset + (part.span.from - span.from)) {
      return false;
    }
  }
  return next == span.to;
}

// Whether they would be one mapping to the kernel.
bool are_one(const std::vector<Region>& parts, Span span) {
  uintptr_t next = span.from;
  for (const Region& part : parts) {
    if (std::exchange(next, part.span.to) != part.span.from || part.file != parts[0].file ||
        part.offset != parts[0].offset + (part.span.from - span.from) ||
        part.protection != parts[0].protection || part.is_private != parts[0].is_private) {
      return false;
    }
  }
  return next == span.to;
}

// What has been stored in a copy or a view goes with it.
int carry_over(const std::vector<Region>& parts, Span to) {
  for (Region part : parts) {
    const Span from = part.span;
    part.span.from += to.from - parts[0].span.from;
    part.span.to = std::min(to.to, part.span.from + from.bytes());
    if (!(part.is_copy() || part.shown) || part.span.from >= to.to) continue;
    const Span span = part.span;
    const int error = add_region(part, [&] {
      void* const start = mremap(from.start(), span.bytes(), span.bytes(),
                                 MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, span.start());
      return start == MAP_FAILED ? -errno : reinterpret_cast<intptr_t>(start);
    });
    if (error != 0) return error;
  }
  return 0;
}

int remap_region(const std::vector<Region>& parts, size_t bytes, size_t new_bytes, int flags,
                 void* new_at, void** out) {
  Region region = parts[0];
  const Span old{region.span.from, region.span.from + bytes};
  if (new_bytes > INT64_MAX - region.offset || (bytes == 0 && region.is_private)) return -EINVAL;
  if ((flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) == 0 && bytes != 0) {
    Region more = region;
    more.span = {old.to, old.from + new_bytes};
    more.offset += bytes;
    const int error = new_bytes > bytes   ? map_region(more, MAP_FIXED_NOREPLACE)
                      : new_bytes < bytes ? remove_regions({more.span.to, old.to})
                                          : 0;
    if (error == 0) *out = old.start();
    if (error != -EEXIST && error != -ENOMEM) return error;
  }
  if ((flags & MREMAP_MAYMOVE) == 0) return -ENOMEM;
  const bool fixed = (flags & MREMAP_FIXED) != 0;
  region.span = pages_around(fixed ? new_at : nullptr, new_bytes);
  if (fixed && (!is_page_start(new_at) || region.span.meets(old))) return -EINVAL;
  if (const int error = map_region(region, fixed ? MAP_FIXED : 0)) return error;
  if (const int error = carry_over(parts, region.span)) return error;
  *out = region.span.start();
  return bytes != 0 && (flags & MREMAP_DONTUNMAP) == 0 ? remove_regions(old) : 0;
}

}  // namespace
}  // namespace arckfs_internal::libfs

using namespace arckfs_internal;  // NOLINT(google-build-using-namespace)
using namespace libfs;            // NOLINT(google-build-using-namespace)

int arckfs_mmap(arckfs_file* file, void* at, size_t bytes, int protection, int flags, off_t offset,
                void** out) {
  if (offset % kPageBytes != 0) return -EINVAL;
  if (file == nullptr || file->path_only) return -EBADF;
  if (out == nullptr) return -EFAULT;
  if (file->node() == nullptr) return -EIO;
  const int type = flags & MAP_TYPE;
  const bool shared = type == MAP_SHARED || type == MAP_SHARED_VALIDATE;
  const bool fixed = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0;
  if (bytes == 0 || (!shared && type != MAP_PRIVATE) || (fixed && !is_page_start(at)) ||
      (flags & (MAP_HUGETLB | MAP_GROWSDOWN)) != 0) {
    return -EINVAL;
  }
  const Span span = pages_around(is_page_start(at) ? at : nullptr, bytes);
  if (span.bytes() == 0 || span.bytes() > INT64_MAX) return -ENOMEM;
  if (offset < 0 || span.bytes() > static_cast<uint64_t>(INT64_MAX - offset)) return -EOVERFLOW;
  const Channel::Facts& facts = file->fs->client()->channel->facts();
  const int synchronous =
      facts.persistence == Persistence::kFlush || facts.persistence == Persistence::kEadr ? MAP_SYNC
                                                                                          : 0;
  if (type == MAP_SHARED_VALIDATE && (flags & ~(kKnownFlags | synchronous)) != 0) {
    return -EOPNOTSUPP;
  }
  protection &= kProtections;
  if (!file->readable || (shared && (protection & PROT_WRITE) != 0 && !file->writable)) {
    return -EACCES;
  }
  if (!S_ISREG(file->node()->type)) return -ENODEV;

  if (is_loaded_already(*file, span, offset, flags) &&
      arckfs_mprotect(at, bytes, protection) == 0) {
    *out = at;
    return 0;
  }

  Region region{span, nullptr, static_cast<uint64_t>(offset), protection, !shared};
  region.is_view = !shared && bytes >= kLeastViewed && file->fs->client()->pins.can_view();
  region.copied =
      region.is_view || (!shared && (protection != PROT_READ || bytes < kLeastPinnedPrivately));
  region.is_as_loaded = !shared && (flags & MAP_DENYWRITE) != 0 && (protection & PROT_WRITE) == 0;
  if (const int error = mapped_file_for(file, reopen_as_is, region.is_view, region.file))
    return error;
  if ((protection & PROT_EXEC) != 0) region.file->has_code = true;
  int error = map_region(region, flags);
  if (error != 0 && !shared && !region.is_copy()) {
    region.span = span;
    error = map_private_copy(region, flags);
  }
  if (error == 0) *out = region.span.start();
  return error;
}

int arckfs_munmap(void* at, size_t bytes) {
  return is_page_start(at) ? remove_regions(pages_around(at, bytes)) : -EINVAL;
}

int arckfs_mprotect(void* at, size_t bytes, int protection) {
  if (!is_page_start(at)) return -EINVAL;
  const Span span = pages_around(at, bytes);
  if (span.bytes() < bytes) return -ENOMEM;
  constexpr int kAtomic = 0x8;  // PROT_SEM, which Linux accepts and ignores
  for (const Region& region : regions_in(span)) {
    if ((protection & ~(kProtections | kAtomic)) != 0) return -EINVAL;
    if (const int error = allow(region, protection)) return error;
    if ((protection & PROT_EXEC) != 0) region.file->has_code = true;
  }
  return edit_regions(
      span, [&] { return mprotect(at, bytes, protection) == 0 ? 0 : -errno; },
      [&](Region& region) {
        region.protection = protection & kProtections;
        if ((protection & PROT_WRITE) != 0) region.is_as_loaded = false;
      });
}

int arckfs_mremap(void* at, size_t bytes, size_t new_bytes, int flags, void* new_at, void** out) {
  if (out == nullptr) return -EFAULT;
  const bool moves = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  const Span span = pages_around(at, bytes);
  new_bytes = pages_around(nullptr, new_bytes).bytes();
  if (!is_page_start(at) || new_bytes == 0 || span.bytes() < bytes ||
      (flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ||
      (moves && (flags & MREMAP_MAYMOVE) == 0) ||
      ((flags & MREMAP_DONTUNMAP) != 0 && new_bytes != span.bytes())) {
    return -EINVAL;
  }
  const Span source = bytes != 0 ? span : pages_around(at, 1);
  if (const std::vector<Region> parts = regions_in(source); !parts.empty()) {
    if (!are_one(parts, source)) return -EFAULT;
    return remap_region(parts, span.bytes(), new_bytes, flags, new_at, out);
  }
  return replace_regions(pages_around(new_at, (flags & MREMAP_FIXED) != 0 ? new_bytes : 0), [&] {
    void* const start = mremap(at, bytes, new_bytes, flags, new_at);
    if (start == MAP_FAILED) return -errno;
    *out = start;
    return 0;
  });
}

// The system call checks the arguments, and does the work for other memory. It is not asked to sync
// the pool's pages, which a DAX device would refuse.
int arckfs_msync(void* at, size_t bytes, int flags) {
  const NoCancel no_cancel;
  const bool syncs = (flags & (MS_SYNC | MS_ASYNC)) == MS_SYNC;
  int failure = msync(at, bytes, syncs ? flags & ~MS_SYNC : flags) == 0 ? 0 : -errno;
  if (failure == -EINVAL) return failure;
  Span rest = pages_around(at, bytes);
  if (!syncs) {
    for (const Region& region : regions_in(rest)) region.file->note_stores();
    return failure;
  }
  cover_truncated(rest);
  const auto sync_others = [&](uintptr_t to) {
    if (to != rest.from && msync(rest.start(), to - rest.from, MS_SYNC) != 0) failure = -errno;
  };
  for (const Region& region : regions_in(rest)) {
    sync_others(region.span.from);
    rest.from = region.span.to;
    const PageIndex first = region.offset / kPageBytes;
    if (region.is_private) continue;
    if (const int error = region.file->sync(first, first + region.span.bytes() / kPageBytes)) {
      return error;
    }
  }
  sync_others(rest.to);
  return failure;
}

int arckfs_sync(arckfs* fs) {
  if (fs == nullptr) return -EINVAL;
  Client* const client = fs->client();
  if (client == nullptr) return -EIO;
  arckfs_request request = new_request(ARCKFS_OP_SYNC);
  request.sync.scope = ARCKFS_SYNC_POOL;
  Call call(*client);
  return call.run([&] { return call.ask_verifier(request); }).result();
}

int arckfs_populate(const void* at, size_t bytes) {
  return populate_regions(pages_around(at, bytes));
}
