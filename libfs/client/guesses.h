// Where a file's pages probably are, so that one can be fetched while its entry still is. Pages
// that were written in order mostly lie in order. A wrong guess costs only the fetch.
#pragma once

#include <array>
#include <atomic>

#include "corestate/views/pool.h"

namespace arckfs_internal::libfs {

class Guesses {
 public:
  // Any number at all.
  PageNumber at(InodeNumber file, PageIndex index) const {
    return PageNumber(distances_[slot_for(file, index)].load(std::memory_order_relaxed) + index);
  }

  // Seldom, since readers of a scattered file would fight over the line.
  void learn(InodeNumber file, PageIndex index, PageNumber page) {
    if (index % 8 != 0 || at(file, index) == page) return;
    distances_[slot_for(file, index)].store(page - index, std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kSlots = 1024;

  static size_t slot_for(InodeNumber file, PageIndex index) {
    return (file + index / ARCKFS_LEAF_ENTRIES) % kSlots;
  }

  std::array<std::atomic<uint32_t>, kSlots> distances_{};
};

}  // namespace arckfs_internal::libfs
