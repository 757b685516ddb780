#include "libfs/mmap/regions.h"

#include <sys/mman.h>

#include <map>

#include "libfs/file/data.h"
#include "libfs/file/transfer.h"
#include "libfs/mmap/mapped_file.h"

namespace arckfs_internal::libfs {
namespace {

// Each may have a cover beside it, and a process has room for 65,530 of either by default.
constexpr size_t kMostShown = 16384;
constexpr uintptr_t kFaultBytes = 256 << 10;  // shown, and given pages, at one touch

bool continues(const Region& first, const Region& second) {
  return first.span.to == second.span.from && first.file == second.file &&
         first.offset + first.span.bytes() == second.offset &&
         first.protection == second.protection && first.is_private == second.is_private &&
         first.is_as_loaded == second.is_as_loaded && first.forks == second.forks &&
         !first.copied && !second.copied;
}

Region part_of(Region region, Span span) {
  const uintptr_t from = std::max(span.from, region.span.from);
  if (region.page != 0) region.page += (from - region.span.from) / kPageBytes;
  region.offset += from - region.span.from;
  region.span = {from, std::min(span.to, region.span.to)};
  return region;
}

// With what lies past the end of a page of shared memory, since an empty file would take a
// descriptor. Returns the address, or a negative errno.
intptr_t cover(Span span, int protection, int flags) {
  constexpr int kUnbacked = MAP_ANONYMOUS | MAP_NORESERVE;
  const size_t bytes = span.bytes();
  const bool replaces = (flags & MAP_FIXED) != 0;
  void* const start =
      replaces ? span.start()
               : mmap(span.start(), bytes, PROT_NONE, MAP_PRIVATE | kUnbacked | flags, -1, 0);
  if (start == MAP_FAILED) return -errno;
  void* const seed = mmap(nullptr, kPageBytes, protection, MAP_SHARED | kUnbacked, -1, 0);
  void* const grown = mremap(seed, kPageBytes, kPageBytes + bytes, MREMAP_MAYMOVE);
  const bool covered = grown != MAP_FAILED &&
                       madvise(grown, kPageBytes + bytes, MADV_DONTFORK) == 0 &&
                       mremap(static_cast<char*>(grown) + kPageBytes, bytes, bytes,
                              MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
  const int error = errno == EINVAL ? ENOMEM : errno;
  munmap(grown != MAP_FAILED ? grown : seed,
         grown != MAP_FAILED && !covered ? kPageBytes + bytes : kPageBytes);
  if (covered) return reinterpret_cast<intptr_t>(start);
  if (!replaces) munmap(start, bytes);
  return -error;
}

// Maps that many bytes of the pool, from the region's first page on, at its start. They are moved
// into place, so that they never have the wrong protection there.
int map_pages(const Region& region, size_t bytes) {
  Pins& pins = region.file->file->fs->client()->pins;
  const arckfs_extent run{region.page, static_cast<uint32_t>(bytes / kPageBytes)};
  Mapping shared = region.is_view ? Mapping() : pins.show_mapped(run);
  void* const pages = region.is_view ? pins.view(run) : shared.base();
  shared.forget();
  if (pages == nullptr) return -ENOMEM;
  const int first_protection = region.is_view ? PROT_NONE : PROT_READ;
  if ((region.protection == first_protection || mprotect(pages, bytes, region.protection) == 0) &&
      mremap(pages, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, region.span.start()) !=
          MAP_FAILED) {
    return 0;
  }
  const int error = errno;
  munmap(pages, bytes);
  return -error;
}

// Letting go of a file makes requests, which must not be made under the mutex. So erase() hands the
// files to its caller, as an Ended that outlives the guard.
class RegionTable {
 public:
  using Regions = std::map<uintptr_t, Region>;
  struct Ended : std::vector<std::shared_ptr<MappedFile>> {
    // The last user of a file leaves that to its destructor.
    ~Ended() {
      for (std::shared_ptr<MappedFile>& file : *this) {
        if (file.use_count() > 1) file->note_stores();
        file.reset();
      }
    }
  };

  Regions::iterator first_in(Span span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const auto after = regions.upper_bound(span.from);
    const bool inside = after != regions.begin() && std::prev(after)->second.span.to > span.from;
    return inside ? std::prev(after) : after;
  }
  bool lies_in(Regions::iterator at, Span span) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return at != regions.end() && at->first < span.to && span.from < span.to;
  }

  // Splits regions so that none lies across an end of the span. Returns the first in the span.
  Regions::iterator isolate(Span span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    for (const uintptr_t edge : {span.from, span.to}) {
      const auto at = first_in({edge, edge});
      if (at == regions.end() || at->first >= edge) continue;
      add(part_of(at->second, {edge, UINTPTR_MAX}));
      at->second.span.to = edge;
    }
    return regions.lower_bound(span.from);
  }

  void add(const Region& region) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    count(region, 1);
    all_regions.widen(region.span);
    regions.emplace(region.span.from, region);
  }

  void erase(Span span, Ended& ended) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    for (auto at = isolate(span); lies_in(at, span); at = regions.erase(at)) {
      count(at->second, -1);
      if (ended.empty() || ended.back() != at->second.file) ended.push_back(at->second.file);
    }
    if (regions.empty()) all_regions.clear();
  }

  int show(Regions::iterator at) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    // Joins the region before it; or a file that grows a page at a time would be in as many pieces.
    const auto first =
        at != regions.begin() && joins(std::prev(at)->second, at->second) ? std::prev(at) : at;
    Region& region = first->second;
    if (const int error = map_pages(region, at->second.span.to - region.span.from)) return error;
    ++showings;
    region.span.to = at->second.span.to;
    set_shown(region, true);
    if (first != at) {
      count(at->second, -1);
      regions.erase(at);
    }
    return 0;
  }

  bool is_full() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) { return shown_ >= kMostShown; }

  // Covers the file that is in the most pieces, of those that will be shown again when touched.
  bool make_room() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::map<const MappedFile*, size_t> pieces;
    for (const auto& [from, region] : regions) {
      if (region.shown && !region.is_view && region.file->maps_on_fault())
        ++pieces[region.file.get()];
    }
    if (pieces.empty()) return false;
    const MappedFile* const most =
        std::ranges::max_element(pieces, {}, &decltype(pieces)::value_type::second)->first;
    for (auto first = regions.begin(), end = first; first != regions.end(); first = end) {
      for (++end; end != regions.end() && continues(std::prev(end)->second, end->second);) ++end;
      if (first->second.file.get() != most || first->second.copied) continue;
      const Span span{first->first, std::prev(end)->second.span.to};
      if (cover(span, first->second.protection, MAP_FIXED) < 0) return false;
      for (; first != end; ++first) set_shown(first->second, false);
    }
    return true;
  }

  // Covers what the regions that meet the span show of a file past that size.
  void cover_past(const Node* node, uint64_t size, Span span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const uint64_t offset = divide_up(size, kPageBytes) * kPageBytes;
    for (auto at = first_in(span); lies_in(at, span); ++at) {
      const Region& region = at->second;
      if (region.page == 0 || region.is_copy() || region.file->file->node() != node) continue;
      const uint64_t kept = offset - std::min(offset, region.offset);
      if (kept >= region.span.bytes()) continue;
      const Span lost{region.span.from + kept, region.span.to};
      if (region.shown && cover(lost, region.protection, MAP_FIXED) < 0) return;
      at = isolate(lost);
      at->second.page = 0;
      set_shown(at->second, false);
    }
  }

  // Gives pages to what has none yet, unless the addresses have since been put to another use.
  void learn(const Region& found) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    for (auto at = isolate(found.span); lies_in(at, found.span); ++at) {
      Region& region = at->second;
      const Region part = part_of(found, region.span);
      if (region.page == 0 && region.file == found.file && region.offset == part.offset) {
        region.page = part.page;
      }
    }
  }

  std::vector<Region> joined(Span span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::vector<Region> parts;
    for (auto at = first_in(span); lies_in(at, span); ++at) {
      Region part = part_of(at->second, span);
      if (!part.is_view || !part.shown) {
        part.page = 0;
        part.shown = false;
      }
      if (!parts.empty() && continues(parts.back(), part)) {
        parts.back().span.to = part.span.to;
      } else {
        parts.push_back(std::move(part));
      }
    }
    return parts;
  }

  Mutex mutex;
  Regions regions ABSL_GUARDED_BY(mutex);
  std::map<std::tuple<const arckfs*, InodeNumber, bool>, std::weak_ptr<MappedFile>> files
      ABSL_GUARDED_BY(mutex);
  std::atomic<uint64_t> showings = 0;
  std::atomic<uint64_t> demands = 0;  // calls of populate_regions()
  int forks = 0;                      // calls of hold_regions() that have not been answered
  Ended unforked;

 private:
  // A long run is left alone, since showing it again would have all of it faulted in again.
  static bool joins(const Region& first, const Region& second) {
    return first.shown && first.span.bytes() < kHugePageBytes && continues(first, second) &&
           first.page + first.span.bytes() / kPageBytes == second.page &&
           second.page % (kHugePageBytes / kPageBytes) != 0;  // where another device may start
  }

  void count(const Region& region, int change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    if (region.is_copy()) return;
    (region.shown ? shown_ : covered_) += change;
    if (covered_ == 0) covered_regions.clear();
    if (!region.shown && change > 0) covered_regions.widen(region.span);
  }

  void set_shown(Region& region, bool shown) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    if (region.shown == shown) return;
    count(region, -1);
    region.shown = shown;
    count(region, 1);
  }

  size_t shown_ ABSL_GUARDED_BY(mutex) = 0;
  size_t covered_ ABSL_GUARDED_BY(mutex) = 0;
};

bool has_regions(uintptr_t from, uintptr_t to);

// Never destroyed, since a mapping may be used after exit handlers. Nothing constructs it under a
// guard, which a fork could leave locked.
RegionTable& region_table() {
  static constinit std::atomic<RegionTable*> table = nullptr;
  if (table == nullptr) {
    const AttachLock lock;
    meets_mapped_file = has_regions;  // before another thread can add a region
    if (table == nullptr) table = new RegionTable;
  }
  return *table;
}

bool has_regions(uintptr_t from, uintptr_t to) {
  const Span span{from, to};
  if (!all_regions.meet(span)) return false;
  RegionTable& table = region_table();
  // The caller is in mid-change, and a fork that has the table may be waiting for that.
  if (!table.mutex.try_lock()) return true;
  const bool found = table.lies_in(table.first_in(span), span);
  table.mutex.unlock();
  return found;
}

constexpr Span kEverywhere{0, UINTPTR_MAX};

// Shows what it can from span.from on, and advances that. Stops at a part whose pages are unknown.
int show_known(Span& span, Showing showing, Region& unknown) {
  RegionTable& table = region_table();
  const Guard lock(table.mutex);
  for (auto at = table.first_in(span); table.lies_in(at, span); at = table.first_in(span)) {
    if (at->second.page == 0 && !at->second.is_copy()) {
      unknown = part_of(at->second, span);
      span.from = unknown.span.from;
      return 0;
    }
    span.from = std::min(span.to, at->second.span.to);
    if (at->second.shown || at->second.is_copy()) continue;
    if (table.is_full() && (showing == Showing::kExisting || !table.make_room())) return -ENOMEM;
    if (const int error = table.show(at)) return error;
  }
  return 0;
}

// Ends a mapping, and keeps its addresses from other uses if it can.
void withdraw(Span span) {
  replace_regions(span, [&] {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    const bool kept = mmap(span.start(), span.bytes(), PROT_NONE, kFlags, -1, 0) != MAP_FAILED;
    return kept || munmap(span.start(), span.bytes()) == 0 ? 0 : -errno;
  });
}

}  // namespace

std::vector<Region> regions_in(Span span) {
  if (!all_regions.meet(span)) return {};
  const Guard lock(region_table().mutex);
  return region_table().joined(span);
}

bool is_lost_view(const Region& region) {
  return region.is_view && region.file->file->node() == nullptr;
}

int mapped_file_for(arckfs_file* file, int (*reopen)(arckfs_file*, arckfs_file**), bool for_view,
                    std::shared_ptr<MappedFile>& out) {
  RegionTable& table = region_table();
  const std::tuple key(file->fs, file->node()->inode, file->writable);
  {
    const Guard lock(table.mutex);
    std::erase_if(table.files, [](const auto& entry) { return entry.second.expired(); });
    if (const auto found = table.files.find(key); found != table.files.end())
      out = found->second.lock();
  }
  if (out != nullptr && (!for_view || out->can_pin_for_children())) return 0;
  arckfs_file* own = nullptr;
  if (const int error = reopen(file, &own)) return error == -EMFILE ? -ENOMEM : error;
  out = std::make_shared<MappedFile>(own);
  const Guard lock(table.mutex);
  table.files[key] = out;
  return 0;
}

int add_region(Region& region, int flags) {
  return add_region(region, [&] { return cover(region.span, region.protection, flags); });
}

int add_region(Region& region, const std::function<intptr_t()>& map) {
  RegionTable& table = region_table();
  RegionTable::Ended ended;
  const Guard lock(table.mutex);
  const intptr_t start = map();
  if (start < 0) return static_cast<int>(start);
  region.span = pages_around(reinterpret_cast<void*>(start), region.span.bytes());
  table.erase(region.span, ended);
  table.add(region);
  return 0;
}

int edit_regions(Span span, const std::function<int()>& call,
                 const std::function<void(Region&)>& edit) {
  RegionTable& table = region_table();
  const Guard lock(table.mutex);
  if (const int error = call()) return error;
  for (auto at = table.isolate(span); table.lies_in(at, span); ++at) edit(at->second);
  return 0;
}

int replace_regions(Span span, const std::function<int()>& call) {
  if (!all_regions.meet(span)) return call();
  RegionTable& table = region_table();
  RegionTable::Ended ended;
  const Guard lock(table.mutex);
  if (const int error = call()) return error;
  table.erase(span, ended);
  return 0;
}

int remove_regions(Span span) {
  return replace_regions(span,
                         [&] { return munmap(span.start(), span.bytes()) == 0 ? 0 : -errno; });
}

int show_regions(Span span, Showing showing) {
  int result = 0;
  while (covered_regions.meet(span)) {
    Region unknown{};
    if (const int error = show_known(span, showing, unknown)) return error;
    if (unknown.file == nullptr) break;
    const PageIndex first = unknown.offset / kPageBytes;
    std::vector<arckfs_extent> runs;
    if (showing != Showing::kKnown) {
      const PageIndex end = first + unknown.span.bytes() / kPageBytes;
      if (const int error = unknown.file->pin(unknown.pin_kind())) return error;
      if (unknown.is_view && !unknown.file->file->fs->client()->pins.can_view()) return -ENOMEM;
      if (const int error = unknown.file->locate(first, end, showing == Showing::kAll, runs)) {
        return error;
      }
    }
    if (runs.empty()) {
      result = -ENXIO;
      span.from = unknown.span.to;
      continue;
    }
    Span learnt{unknown.span.from, unknown.span.from};
    const Guard lock(region_table().mutex);
    for (const arckfs_extent run : runs) {
      Region found = part_of(unknown, {learnt.to, learnt.to + run.count * kPageBytes});
      found.page = run.first;
      learnt.to = found.span.to;
      if (run.first != 0) region_table().learn(found);
    }
    if (runs[0].first == 0) span.from += runs[0].count * kPageBytes;
  }
  return result;
}

bool answer_fault(const void* at, Showing showing) {
  static constinit thread_local std::pair<const void*, uint64_t> last
      [[gnu::tls_model("initial-exec")]] = {};
  const Uninterruptible scope;
  const Span page = pages_around(at, 1);
  const std::vector<Region> there = regions_in(page);
  if (there.empty() || there[0].is_copy()) return false;
  const uintptr_t window = page.from & -kFaultBytes;
  show_regions({window, window + kFaultBytes}, showing);
  if (show_regions(page, showing) != 0) return false;
  // Another thread may have shown the page since the fault; or it is shown, and faults all the
  // same.
  const std::pair now(at, region_table().showings.load());
  return std::exchange(last, now) != now;
}

void cover_past_end(Node& node, uint64_t size, uint32_t callers_opens) {
  if (all_regions.empty()) return;
  if (const Guard lock(node.lock); node.opens <= callers_opens) {
    return;  // a mapping would have an open file of its own
  }
  const Guard lock(region_table().mutex);
  region_table().cover_past(&node, size, kEverywhere);
}

void cover_truncated(Span span) {
  RegionTable& table = region_table();
  for (const Region& region : regions_in(span)) {
    if (region.is_copy()) continue;
    const uint64_t demands = table.demands;
    const off_t size = with_node(region.file->file, read_size);
    if (size < 0 || region.offset + region.span.bytes() < size + kPageBytes) continue;
    const Guard lock(table.mutex);
    // Otherwise the file may have grown again, and another thread be relying on its new pages.
    if (table.demands == demands) table.cover_past(region.file->file->node(), size, region.span);
  }
}

int populate_regions(Span span) {
  if (!all_regions.meet(span)) return 0;
  cover_truncated(span);
  {
    const Guard lock(region_table().mutex);
    ++region_table().demands;
  }
  return show_regions(span, Showing::kAll);
}

void unmap_all(const arckfs& fs) {
  for (const Region& region : regions_in(kEverywhere)) {
    if (region.file->file->fs == &fs) remove_regions(region.span);
  }
}

void hold_regions() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (region_table().forks++ == 0) region_table().mutex.lock();
}

void release_regions(bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  RegionTable& table = region_table();
  // Before anything else can be given these addresses.
  if (in_child && table.unforked.empty()) {
    const std::vector<Region> regions = table.joined(kEverywhere);
    table.erase(kEverywhere, table.unforked);
    table.files.clear();
    for (const Region& region : regions) {
      region.file->forget_pin();
      const bool is_inherited = region.is_copy() || region.shown;
      if (region.forks &&
          (is_inherited || cover(region.span, region.protection, MAP_FIXED_NOREPLACE) >= 0)) {
        table.add(region);
      }
    }
  }
  if (--table.forks == 0) table.mutex.unlock();
}

// A part that cannot be shown raises SIGBUS. A shared one does not wait to be touched, since any
// system call may be given its address, and nor do a program's constants.
void map_afresh() {
  if (region_table().forks != 0) return;
  region_table().unforked.clear();
  for (const Region& region : regions_in(kEverywhere)) {
    // Nothing keeps this view's pages from going to another file.
    if (region.copy_failed && region.file->file->node() == nullptr) withdraw(region.span);
    const bool lazy = region.file->maps_on_fault();
    if (region.is_view || (lazy && region.is_private && !region.file->has_code)) continue;
    show_regions(region.span, lazy ? Showing::kExisting : Showing::kAll);
  }
}

// Other threads may be storing to a view, and lose nothing by this.
void copy_views(const arckfs& fs) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (auto& [from, region] : region_table().regions) {
    if (!region.is_view || !region.shown || region.file->file->fs != &fs) continue;
    const Span span = region.span;
    region.copy_failed =
        mprotect(span.start(), span.bytes(), region.protection | PROT_WRITE) != 0 ||
        !populate(span.start(), span.bytes());
    mprotect(span.start(), span.bytes(), region.protection);
  }
}

}  // namespace arckfs_internal::libfs
