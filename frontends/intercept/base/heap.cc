// Operator new for the preload and the libarckfs inside it, and for nobody else.
//
// A system call may come from a signal handler, from inside the program's allocator, or from fork()
// with malloc's locks held, so serving one must never call malloc. Callers are inside a Section.
// Small blocks are kept for reuse, by size class, in the lane that made them; large ones go back to
// the kernel.
#include "frontends/intercept/base/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "corestate/base/mapping.h"
#include "frontends/intercept/base/section.h"

namespace arckfs_internal::preload {
namespace {

// Directly precedes what the caller gets.
struct alignas(__STDCPP_DEFAULT_NEW_ALIGNMENT__) Header {
  char* block;
  // The block's size, and below that its lane. A store to a bit-field would first load the word,
  // and so take two faults in a fresh page.
  size_t word;

  [[nodiscard]] size_t bytes() const { return word >> 8; }
  [[nodiscard]] uint8_t lane() const { return static_cast<uint8_t>(word); }
};

struct FreeBlock {
  FreeBlock* next;
};

// Memory that has never been used.
struct Fresh {
  char* take(size_t bytes) { return start + (left -= bytes); }

  char* start = nullptr;
  size_t left = 0;
};

constexpr size_t kSmallestBlock = 64;
constexpr size_t kLargestBlock = size_t{256} << 10;
constexpr size_t kPlotBytes = size_t{32} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;
// The first arena is less than a huge page, which every process would have to zero as it starts.
constexpr size_t kFirstArenaBytes = kHugePageBytes / 4;

// There are four classes to each doubling, so under a fifth of a block is wasted.
constexpr unsigned step_bits(size_t bytes) { return std::bit_width(bytes - 1) - 3; }
constexpr size_t class_of(size_t bytes) {
  return size_t{4} * step_bits(bytes) + ((bytes - 1) >> step_bits(bytes)) - 19;
}
constexpr size_t round_to_class(size_t bytes) {
  return ((bytes - 1) | ((size_t{1} << step_bits(bytes)) - 1)) + 1;
}
static_assert(class_of(kSmallestBlock) == 0 && class_of(kSmallestBlock + 1) == 1);

struct Lane {
  Lock lock;
  Fresh plot ABSL_GUARDED_BY(lock);
  std::array<FreeBlock*, class_of(kLargestBlock) + 1> free ABSL_GUARDED_BY(lock){};
};

constinit libfs::PerLane<Lane> lanes{};
constinit Lock arena_lock;  // Taken after a lane's.
constinit Fresh arena ABSL_GUARDED_BY(arena_lock);

// Asks for huge pages. Newer kernels align the mapping for them; on the rest it only has fewer.
char* map_large(size_t bytes) {
  void* const pages = map_pages(bytes);
  if (pages != nullptr && bytes >= kHugePageBytes) kernel(SYS_madvise, pages, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(pages);
}

char* take_from_arena(size_t bytes) {
  const Guard guard(arena_lock);
  if (arena.left < bytes) {
    const size_t arena_bytes = arena.start == nullptr ? kFirstArenaBytes : kHugePageBytes;
    char* const start = map_large(arena_bytes);
    if (start == nullptr) return nullptr;
    arena = {start, arena_bytes};
  }
  return arena.take(bytes);
}

char* take_small(Lane& lane, size_t bytes) {
  const Guard guard(lane.lock);
  if (FreeBlock*& first = lane.free[class_of(bytes)]; first != nullptr) {
    return reinterpret_cast<char*>(std::exchange(first, first->next));
  }
  if (bytes > kPlotBytes / 8) return take_from_arena(bytes);
  if (lane.plot.left < bytes) {
    char* const start = take_from_arena(kPlotBytes);
    if (start == nullptr) return nullptr;
    lane.plot = {start, kPlotBytes};
  }
  return lane.plot.take(bytes);
}

void* try_allocate(size_t wanted, size_t alignment) {
  alignment = std::max(alignment, sizeof(Header));
  if (wanted > PTRDIFF_MAX - alignment) return nullptr;
  size_t bytes = std::max(wanted + alignment, kSmallestBlock);
  const bool small = bytes <= kLargestBlock;
  if (small) bytes = round_to_class(bytes);
  const auto lane = static_cast<uint8_t>(libfs::this_lane());
  char* block = small ? take_small(lanes[lane], bytes) : map_large(bytes);
  if (block == nullptr) return nullptr;
  char* object = block + alignment - (to_word(block) & (alignment - 1));
  new (object - sizeof(Header)) Header{block, bytes << 8 | lane};
  return object;
}

// An exception could not cross a system call.
void* allocate(size_t wanted, size_t alignment) {
  void* object = try_allocate(wanted, alignment);
  if (object == nullptr) give_up("cannot go on", "out of memory");
  return object;
}

void release(void* object) {
  if (object == nullptr) return;
  const Header header = static_cast<Header*>(object)[-1];
  if (header.bytes() > kLargestBlock) {
    kernel(SYS_munmap, header.block, header.bytes());
    return;
  }
  Lane& lane = lanes[header.lane()];
  const Guard guard(lane.lock);
  FreeBlock*& first = lane.free[class_of(header.bytes())];
  first = new (header.block) FreeBlock{first};
}

}  // namespace

void* map_pages(size_t bytes) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  const long address = kernel(SYS_mmap, nullptr, bytes, kAccess, kFlags, -1, 0);
  if (address == -EAGAIN && this_thread.is_inside()) {
    void* const unlocked = map_unlocked(bytes, kAccess, kFlags);
    return unlocked != MAP_FAILED ? unlocked : nullptr;
  }
  return address < 0 ? nullptr : from_word<void*>(address);
}

void lock_heap() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (Lane& lane : lanes) lane.lock.lock();
  arena_lock.lock();
}

void unlock_heap(bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  arena_lock.unlock_after_fork(in_child);
  for (Lane& lane : lanes) lane.lock.unlock_after_fork(in_child);
}

}  // namespace arckfs_internal::preload

// The array forms and the sized, aligned delete, from the static libstdc++, call these. exports.map
// keeps them all private.
namespace heap = arckfs_internal::preload;

void* operator new(size_t bytes) { return heap::allocate(bytes, 1); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return heap::allocate(bytes, static_cast<size_t>(alignment));
}
void* operator new(size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  return heap::try_allocate(bytes, 1);
}
void* operator new(size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*unused*/) noexcept {
  return heap::try_allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* object) noexcept { heap::release(object); }
void operator delete(void* object, size_t /*bytes*/) noexcept { heap::release(object); }
void operator delete(void* object, std::align_val_t /*alignment*/) noexcept {
  heap::release(object);
}
