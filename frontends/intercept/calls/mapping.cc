// Calls on mappings. Those that touch none of the pool's are left to the kernel.
#include <arckfs/mman.h>
#include <linux/futex.h>

#include "corestate/views/pool.h"
#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {
namespace {

libfs::Span span_of(const Call& call, size_t index = 0) {
  return libfs::pages_around(call[index], call[index + 1]);
}

// Runs `serve()` in a Section if the span has a part of one of the pool's mappings.
template <typename Serve>
long on_mapping(libfs::Span span, Serve serve) {
  if (!libfs::all_regions.meet(span)) return kPass;
  const Section section;
  return libfs::regions_in(span).empty() ? kPass : serve();
}

// Makes a call that unmaps the span, or maps something else there, and forgets the pool's regions
// in it.
long displace(const Call& call, libfs::Span span) {
  return on_mapping(span, [&] {
    long result = 0;
    libfs::replace_regions(
        span, [&] { return static_cast<int>(std::min(result = call.to_kernel(), 0L)); });
    return result;
  });
}

// Says once why the pool cannot be mapped, since ENODEV alone would leave the user guessing.
void explain_refusal() {
  static constinit std::atomic<bool> explained = false;
  if (libfs::traits_of(pool.fs()).can_map_pages || explained.exchange(true)) return;
  complain("cannot map a file",
           "without the module, the pool's DAX device needs a namespace made with --align 4K");
}

long map_file(Call& call) {
  const int flags = call[3];
  const auto serve = [&](FileRef& file) {
    if ((flags & MAP_TYPE) != MAP_PRIVATE || call.integer(2) == PROT_READ) catch_faults();
    std::optional<libfs::Uninterruptible> scope;  // A failure may have unmapped what was there.
    if ((flags & MAP_FIXED) != 0) scope.emplace();
    void* start = nullptr;
    const int error = arckfs_mmap(file.get(), call[0], call[1], call[2], flags, call[5], &start);
    if (error == -ENODEV) explain_refusal();
    return error != 0 ? error : to_word(start);
  };
  const long result = (flags & MAP_ANONYMOUS) != 0 ? kPass : on_descriptor(call[4], serve);
  return result == kPass && (flags & MAP_FIXED) != 0 ? displace(call, span_of(call)) : result;
}

long unmap(Call& call) { return displace(call, span_of(call)); }

long protect(Call& call) {
  return on_mapping(span_of(call), [&] {
    const bool keyed = call.number == SYS_pkey_mprotect && call.integer(3) != -1;
    return keyed ? -EINVAL : arckfs_mprotect(call[0], call[1], call[2]);
  });
}

long remap(Call& call) {
  const long result =
      on_mapping(libfs::pages_around(call[0], std::max(call.arguments[1], 1L)), [&] {
        void* start = nullptr;
        const int error = arckfs_mremap(call[0], call[1], call[2], call[3], call[4], &start);
        return error != 0 ? error : to_word(start);
      });
  if (result != kPass || (call.integer(3) & MREMAP_FIXED) == 0) return result;
  return displace(call, libfs::pages_around(call[4], call[2]));
}

long sync_mapping(Call& call) {
  return on_mapping(span_of(call), [&] { return arckfs_msync(call[0], call[1], call[2]); });
}

long rearrange(Call& call) {
  return on_mapping(span_of(call), [] { return -EINVAL; });
}

// The pool's pages are always in memory, so most advice has nothing to do.
int advise_on(const libfs::Region& advised, int advice) {
  const libfs::Span span = advised.span;
  if (advice == MADV_DONTFORK || advice == MADV_DOFORK) {
    return libfs::edit_regions(
        span, [] { return 0; },
        [&](libfs::Region& region) { region.forks = advice == MADV_DOFORK; });
  }
  if (advised.copied) return 0;
  const bool writable = (advised.protection & PROT_WRITE) != 0;
  if (advice == MADV_POPULATE_WRITE && !writable) return -EINVAL;
  if (advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE) {
    return libfs::show_regions(span, libfs::Showing::kAll) == 0 ? 0 : -EFAULT;
  }
  switch (advice) {
    case MADV_REMOVE:
      return advised.is_private || !writable ? -EACCES : -EOPNOTSUPP;
    case MADV_DONTDUMP:
    case MADV_DODUMP:
      return static_cast<int>(kernel(SYS_madvise, span.from, span.bytes(), advice));
    case MADV_NORMAL:
    case MADV_RANDOM:
    case MADV_SEQUENTIAL:
    case MADV_WILLNEED:
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED:
    case MADV_MERGEABLE:
    case MADV_UNMERGEABLE:
    case MADV_HUGEPAGE:
    case MADV_NOHUGEPAGE:
    case MADV_KEEPONFORK:
    case MADV_COLD:
    case MADV_PAGEOUT:
      return 0;
    default:  // such as guard regions, which would be lost when the pages are shown afresh
      return -EINVAL;
  }
}

long advise_memory(Call& call) {
  const libfs::Span span = span_of(call);
  return on_mapping(span, [&] {
    // With no bytes, the kernel only checks the arguments.
    long error = kernel(SYS_madvise, call[0], 0, call[2]);
    const bool drops_pages =
        call.integer(2) == MADV_DONTNEED || call.integer(2) == MADV_DONTNEED_LOCKED;
    uintptr_t done = span.from;
    for (const libfs::Region& region : libfs::regions_in(span)) {
      if (error == 0) error = kernel(SYS_madvise, done, region.span.from - done, call[2]);
      if (error == 0 && drops_pages && libfs::is_lost_view(region)) error = -EIO;
      if (error == 0 && region.copied) {
        error = kernel(SYS_madvise, region.span.from, region.span.bytes(), call[2]);
      }
      if (error == 0) error = advise_on(region, call[2]);
      done = region.span.to;
    }
    return error != 0 ? error : kernel(SYS_madvise, done, span.to - done, call[2]);
  });
}

long nanoseconds(const timespec& time) {
  return std::min(time.tv_sec, INT64_MAX / kNanosecondsPerSecond / 2) * kNanosecondsPerSecond +
         time.tv_nsec;
}

// The kernel cannot share a futex in the module's memory, so its word is polled instead. Nobody is
// told of a wake-up, so a wait with no relative limit ends now and then, as it may.
long watch_futex(const Call& call) {
  constexpr long kLongestPauseNs = 2'000'000;
  const int command = call.integer(1) & FUTEX_CMD_MASK;
  if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) return 0;
  if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) return -EFAULT;
  const clockid_t clock =
      (call.integer(1) & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  const timespec* limit = call[3];
  if (limit != nullptr && !readable(limit)) return -EFAULT;
  const bool relative = limit != nullptr && command == FUTEX_WAIT;
  const long end =
      limit != nullptr ? nanoseconds(*limit) + (relative ? now_ns(clock) : 0) : INT64_MAX;
  const volatile int* word = call[0];
  if (!readable<int>(call[0])) return -EFAULT;
  if (*word != call.integer(2)) return -EAGAIN;
  for (timespec pause{0, 20'000}; *word == call.integer(2);) {
    if (now_ns(clock) >= end) return -ETIMEDOUT;
    if (pause.tv_nsec == kLongestPauseNs && !relative) break;
    if (const long error = kernel(SYS_nanosleep, &pause, nullptr); error < 0) return error;
    pause.tv_nsec = std::min(2 * pause.tv_nsec, kLongestPauseNs);
  }
  return 0;
}

long use_futex(Call& call) {
  const libfs::Span page = libfs::pages_around(call[0], 1);
  if ((call.integer(1) & FUTEX_PRIVATE_FLAG) != 0 ||
      on_mapping(page, [&] { return libfs::show_regions(page, libfs::Showing::kAll); }) != 0) {
    return kPass;
  }
  const long result = call.to_kernel();
  return result == -EFAULT ? watch_futex(call) : result;
}

ROUTES kMappingRoutes = std::to_array<Route>({
    {SYS_futex, use_futex},
    {SYS_madvise, advise_memory},
    {SYS_mmap, map_file},
    {SYS_mprotect, protect},
    {SYS_mremap, remap},
    {SYS_msync, sync_mapping},
    {SYS_munmap, unmap},
    {SYS_pkey_mprotect, protect},
    {SYS_remap_file_pages, rearrange},
});

}  // namespace

}  // namespace arckfs_internal::preload
