// A value for each page of the pool, at first zero, taking memory only where it is used.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>

#include "corestate/base/mapping.h"
#include "corestate/views/pool.h"

namespace arckfs_internal::libfs {

template <typename T>
class PageMap {
 public:
  explicit PageMap(PageNumber end)
      : memory_(Mapping::of_zeros(divide_up(end, kLeafPages) * sizeof(Leaf*))),
        leaves_(reinterpret_cast<std::atomic<Leaf*>*>(memory_.base()), divide_up(end, kLeafPages)) {
  }
  PageMap(const PageMap&) = delete;
  ~PageMap() {
    for (size_t i = 0; valid() && i < leaves_.size(); ++i) delete leaves_[i].load();
  }

  bool valid() const { return memory_.base() != nullptr; }

  // Any number may be asked about.
  T get(PageNumber page) const {
    const Leaf* leaf = page / kLeafPages < leaves_.size()
                           ? leaves_[page / kLeafPages].load(std::memory_order_acquire)
                           : nullptr;
    return leaf != nullptr ? (*leaf)[page % kLeafPages].load(std::memory_order_acquire) : T{};
  }

  std::atomic<T>& at(PageNumber page) {
    std::atomic<Leaf*>& slot = leaves_[page / kLeafPages];
    Leaf* leaf = slot.load(std::memory_order_acquire);
    if (leaf == nullptr) {
      auto made = std::make_unique<Leaf>();
      if (slot.compare_exchange_strong(leaf, made.get())) leaf = made.release();
    }
    return (*leaf)[page % kLeafPages];
  }

  template <typename Visit>
  void for_each_nonzero(Visit visit) const {
    for (size_t i = 0; valid() && i < leaves_.size(); ++i) {
      const Leaf* leaf = leaves_[i].load();
      for (size_t j = 0; leaf != nullptr && j < kLeafPages; ++j) {
        if (const T value = (*leaf)[j].load()) visit(value);
      }
    }
  }

 private:
  static constexpr size_t kLeafPages = 512;
  using Leaf = std::array<std::atomic<T>, kLeafPages>;

  Mapping memory_;
  std::span<std::atomic<Leaf*>> leaves_;
};

}  // namespace arckfs_internal::libfs
