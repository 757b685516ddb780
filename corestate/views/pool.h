// A bounds-checked view of the pages that files are made of.
#pragma once

#include "corestate/base/numbers.h"
#include "corestate/base/units.h"
#include "corestate/medium/medium.h"

namespace arckfs_internal::inline corestate {

class Pool : public Medium {
 public:
  Pool(std::byte* base, const arckfs_geometry& geometry, Persistence mode)
      : Medium(base, geometry.pages * kPageBytes, mode),
        end_{geometry.state},
        root_{geometry.root} {}

  static PageNumber first() { return PageNumber{ARCKFS_FIRST_USABLE}; }
  PageNumber end() const { return end_; }
  InodeNumber root() const { return root_; }
  bool usable(uint64_t page) const { return page >= first() && page < end_; }

  // Null unless the page is one that a file could own.
  template <typename T = std::byte>
  T* find(PageNumber page) const {
    return usable(page) ? &at<T>(page) : nullptr;
  }

  // For a number that has been checked.
  template <typename T = std::byte>
  T& at(PageNumber page) const {
    return *reinterpret_cast<T*>(base() + page * kPageBytes);
  }
  arckfs_inode_page& inode_page(InodeNumber inode) const {
    return at<arckfs_inode_page>(page_of(inode));
  }

  PageNumber page_at(const void* address) const {
    return PageNumber(offset_of(address) / kPageBytes);
  }

 private:
  const PageNumber end_;
  const InodeNumber root_;
};

}  // namespace arckfs_internal::inline corestate
