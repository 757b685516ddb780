// Operator new for the preload and the libarckfs inside it, and for nobody else.
//
// A system call may come from a signal handler, from inside the program's allocator, or from fork()
// with malloc's locks held, so serving one must never call malloc. Callers are inside a Section.
// Small blocks are kept for reuse by size class; large ones go back to the kernel.
#include "libfs/preload/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>

#include "libfs/preload/lock.h"

namespace arckfs_internal::preload {
namespace {

// Directly precedes what the caller gets.
struct alignas(__STDCPP_DEFAULT_NEW_ALIGNMENT__) Header {
  char* block;
  size_t bytes;
};

struct FreeBlock {
  FreeBlock* next;
};

struct alignas(64) SizeClass {
  Lock lock;
  FreeBlock* free = nullptr;
};

constexpr size_t kSmallestBlock = 64;
constexpr size_t kLargestBlock = size_t{256} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;
// The first is less than a huge page, which every process would have to zero as it starts.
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

constinit std::array<SizeClass, class_of(kLargestBlock) + 1> classes;
constinit Lock arena_lock;  // Taken after a class's lock.
char* arena = nullptr;
size_t arena_left = 0;

// Newer kernels align it by themselves, and on the rest it only has fewer huge pages.
char* map_large(size_t bytes) {
  void* const pages = map_pages(bytes);
  if (pages != nullptr && bytes >= kHugePageBytes) kernel(SYS_madvise, pages, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(pages);
}

char* take_small(size_t bytes) {
  SizeClass& size_class = classes[class_of(bytes)];
  const std::lock_guard class_guard(size_class.lock);
  if (FreeBlock* block = size_class.free) {
    size_class.free = block->next;
    return reinterpret_cast<char*>(block);
  }
  const std::lock_guard arena_guard(arena_lock);
  if (arena_left < bytes) {
    const size_t arena_bytes = arena == nullptr ? kFirstArenaBytes : kHugePageBytes;
    arena = map_large(arena_bytes);
    arena_left = arena != nullptr ? arena_bytes : 0;
    if (arena == nullptr) return nullptr;
  }
  arena_left -= bytes;
  return arena + arena_left;
}

void* try_allocate(size_t wanted, size_t alignment) {
  alignment = std::max(alignment, sizeof(Header));
  if (wanted > PTRDIFF_MAX - alignment) return nullptr;
  size_t bytes = std::max(wanted + alignment, kSmallestBlock);
  const bool small = bytes <= kLargestBlock;
  if (small) bytes = round_to_class(bytes);
  char* block = small ? take_small(bytes) : map_large(bytes);
  if (block == nullptr) return nullptr;
  char* object = block + alignment - (to_word(block) & (alignment - 1));
  new (object - sizeof(Header)) Header{block, bytes};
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
  if (header.bytes > kLargestBlock) {
    kernel(SYS_munmap, header.block, header.bytes);
    return;
  }
  SizeClass& size_class = classes[class_of(header.bytes)];
  const std::lock_guard guard(size_class.lock);
  size_class.free = new (header.block) FreeBlock{size_class.free};
}

}  // namespace

void* map_pages(size_t bytes) {
  const long address = kernel(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return address < 0 ? nullptr : from_word<void*>(address);
}

void lock_heap() {
  for (SizeClass& size_class : classes) size_class.lock.lock();
  arena_lock.lock();
}

void unlock_heap() {
  arena_lock.unlock();
  for (SizeClass& size_class : classes) size_class.lock.unlock();
}

}  // namespace arckfs_internal::preload

// The array forms, from the static libstdc++, call these. exports.map keeps them all private.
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
void operator delete(void* object, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  heap::release(object);
}
