// The numbers that could be taken for each other. Each converts to an integer, to index a table or
// fill in a field of the format; but nothing converts to one unasked.
#pragma once

#include <cstdint>

namespace arckfs_internal::inline corestate {

enum PageNumber : uint32_t {};   // in the pool
enum InodeNumber : uint32_t {};  // equal to that of the inode's page
using PageIndex = uint64_t;      // in a file

inline constexpr PageNumber kNoPage{};
inline constexpr InodeNumber kNoInode{};

constexpr PageNumber page_of(InodeNumber inode) { return PageNumber(inode); }
constexpr InodeNumber inode_in(PageNumber page) { return InodeNumber(page); }

constexpr PageNumber& operator++(PageNumber& page) { return page = PageNumber(page + 1); }
constexpr InodeNumber& operator++(InodeNumber& inode) { return inode = InodeNumber(inode + 1); }

}  // namespace arckfs_internal::inline corestate
