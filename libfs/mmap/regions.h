// The addresses at which this process has files mapped.
//
// A part of a mapping is either shown, as a run of the pool's pages, or covered by memory that
// raises SIGBUS when it is touched. A child inherits neither, since it has no pins. A private copy
// is the kernel's business, and is listed only so that it can grow.
//
// A view is a private mapping that is shown by a private mapping of the pool, so that the kernel
// copies a page when it is stored to. What it shows is never shown afresh, which would lose those
// copies. A child inherits it, and a share keeps its pages in place.
//
// No request is made under the table's lock, so a thread that faults inside a call can take it.
#pragma once

#include <arckfs/arckfs.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "controller/abi/control.h"

namespace arckfs_internal::libfs {

class MappedFile;
struct Node;

struct Span {
  uintptr_t from;
  uintptr_t to;

  size_t bytes() const { return to - from; }
  void* start() const { return reinterpret_cast<void*>(from); }
  bool meets(Span other) const { return from < other.to && other.from < to; }
};

// The pages that these bytes touch. Empty if they wrap around.
inline Span pages_around(const void* at, size_t bytes) {
  constexpr uintptr_t kMask = 4095;
  const auto from = reinterpret_cast<uintptr_t>(at);
  const uintptr_t to = from + bytes + kMask;
  return {from & ~kMask, (bytes > UINTPTR_MAX - kMask || to < from ? from : to) & ~kMask};
}

struct Region {
  Span span;
  std::shared_ptr<MappedFile> file;
  uint64_t offset;
  int protection;
  bool is_private = false;  // and so read-only, or copied
  bool copied = false;      // at once; or in a view, a page at a time
  bool is_view = false;
  bool is_as_loaded = false;  // it was made with MAP_DENYWRITE, and has never been writable
  bool copy_failed = false;   // in the latest copy_views()
  bool forks = true;
  uint32_t page = 0;  // of the pool, once it is known
  bool shown = false;

  bool is_copy() const { return copied && !is_view; }
  arckfs_pin_kind pin_kind() const {
    if (is_view) return ARCKFS_PIN_VIEW;
    return (protection & PROT_WRITE) != 0 ? ARCKFS_PIN_WRITABLE_MAPPING : ARCKFS_PIN_MAPPING;
  }
};

// Some addresses that cover a set of them. Any thread may look at any time.
class Bounds {
 public:
  bool meet(Span span) const {
    return span.from < span.to && span.to > from_.load(std::memory_order_relaxed) &&
           span.from < to_.load(std::memory_order_relaxed);
  }
  bool empty() const { return to_.load(std::memory_order_relaxed) == 0; }
  void widen(Span span) {
    from_ = std::min(from_.load(), span.from);
    to_ = std::max(to_.load(), span.to);
  }
  void clear() {
    to_ = 0;
    from_ = UINTPTR_MAX;
  }

 private:
  std::atomic<uintptr_t> from_ = UINTPTR_MAX;
  std::atomic<uintptr_t> to_ = 0;
};

inline constinit Bounds all_regions;
inline constinit Bounds covered_regions;

// The parts that lie in the span, in order. Neighbours that differ only in their pages are joined,
// except in a view.
std::vector<Region> regions_in(Span span);
// Whether it is a view in the child of a fork that lost the pool. Under its copied pages lie the
// pool's, which nothing holds, and which must never be seen again.
bool is_lost_view(const Region& region);
// The one that this process has for that file and access, if it suits a view where that is wanted;
// or else a new one, for which reopen() makes an open file.
int mapped_file_for(arckfs_file* file, int (*reopen)(arckfs_file*, arckfs_file**), bool for_view,
                    std::shared_ptr<MappedFile>& out);

// Covers its span, or with neither MAP_FIXED flag any other. Sets the span.
int add_region(Region& region, int flags);
// The same for one that is copied, which map() puts in place. That returns an address or an error.
int add_region(Region& region, const std::function<intptr_t()>& map);
// These make a system call on the span, which returns 0 or a negative errno. If it succeeds, the
// regions there are edited, or are gone.
int edit_regions(Span span, const std::function<int()>& call,
                 const std::function<void(Region&)>& edit);
int replace_regions(Span span, const std::function<int()>& call);
int remove_regions(Span span);

enum class Showing {
  kKnown,     // makes no request
  kExisting,  // leaves holes, and what there is no room for
  kAll,
};
// ENXIO if part of the span lies past the end of a file.
int show_regions(Span span, Showing showing);
// For SIGBUS. Whether the instruction is worth running again.
bool answer_fault(const void* at, Showing showing);
// After this process has truncated the file. Covers what its mappings show past the new end.
// `callers_opens` is how many open files the caller itself has on it.
void cover_past_end(Node& node, uint64_t size, uint32_t callers_opens = 1);
// The same for the files in the span, whoever has truncated them.
void cover_truncated(Span span);
// Covers what lies past the end of a file, and shows all the rest. ENXIO as for show_regions().
int populate_regions(Span span);

void unmap_all(const arckfs& fs);
// Around a fork, under the AttachLock. The child covers every region, and later maps each afresh.
void hold_regions();
void release_regions(bool in_child);
void map_afresh();
// For a child that will have no share to keep the pages of these views: has the kernel copy them
// all. Needs hold_regions(), or to be in that child. map_afresh() ends any that it could not copy.
void copy_views(const arckfs& fs);

}  // namespace arckfs_internal::libfs
