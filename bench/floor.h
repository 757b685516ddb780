// The floor: what the hardware alone takes to move a file's data, on huge pages.
//
// A read is one memcpy and an lfence, which stops it from overlapping the next. A write is
// non-temporal stores, a fence, and then one 8-byte store, written back and fenced: the least that
// can commit it.
#pragma once

#include <sys/mman.h>

#include <array>

#include "bench/stamps.h"
#include "corestate/medium/cpu.h"

namespace arckfs_internal::bench {

// Stands in for one thread's OpenFile. Copies share the memory, which is never unmapped.
class alignas(128) Floor {
 public:
  explicit Floor(uint64_t bytes) {
    constexpr uint64_t kHugePage = 2 << 20;
    constexpr int kCollapse = 25;  // MADV_COLLAPSE, which glibc 2.36 lacks
    bytes = (bytes + kHugePage - 1) & -kHugePage;
    void* room = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) err(1, "mmap");
    base_ = static_cast<uint8_t*>(room) + -reinterpret_cast<uintptr_t>(room) % kHugePage;
    madvise(base_, bytes, MADV_HUGEPAGE);
    std::memset(base_, 1, bytes);
    report("huge_pages", madvise(base_, bytes, kCollapse) == 0);
  }

  uint64_t size() const { return size_; }

  void read(Piece& piece, uint64_t offset) const {
    std::memcpy(piece.data(), base_ + offset, piece.size());
    asm volatile("lfence" ::: "memory");
  }
  void write(const Piece& piece, uint64_t offset) {
    instructions_.stream(base_ + offset, piece.data(), piece.size() / 64);
    cpu::store_fence();
    uint64_t& commit = lines_[++writes_ % lines_.size()].word;
    store_once(commit, offset);
    instructions_.write_back(&commit, sizeof commit);
    cpu::store_fence();
  }
  void append(const Piece& piece) {
    write(piece, size_);
    size_ += piece.size();
  }

 private:
  struct alignas(64) Line {
    uint64_t word;
  };

  const cpu::Instructions instructions_ = cpu::choose_instructions();
  uint8_t* base_;
  uint64_t size_ = 0;
  uint64_t writes_ = 0;
  std::array<Line, 64> lines_{};  // a store to the line just written back would be slower
};

}  // namespace arckfs_internal::bench
