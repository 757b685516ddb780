// The data of regular files. Each function is one attempt, as call.h describes.
#pragma once

#include <arckfs/arckfs.h>

#include "libfs/file/offset.h"

namespace arckfs_internal::libfs {

inline constexpr size_t kMostBytes = ARCKFS_MAX_IO_BYTES;

inline uint64_t size_of(const arckfs_inode_page& inode) {
  return std::min<uint64_t>(load_once(inode.head.size), ARCKFS_MAX_FILE_BYTES);
}

// A position in the caller's buffers.
class Buffers {
 public:
  Buffers(const iovec* parts, size_t total) : bytes(total), part_(parts) {}

  // Calls visit(address, count) for each piece of the next `count` bytes.
  template <typename Visit>
  void take(size_t count, Visit visit) {
    while (count != 0) {
      if (used_ == part_->iov_len) {
        ++part_;
        used_ = 0;
        continue;
      }
      const size_t piece = std::min(count, part_->iov_len - used_);
      visit(static_cast<std::byte*>(part_->iov_base) + used_, piece);
      used_ += piece;
      count -= piece;
    }
  }

  // Of buffers that have not been taken from yet.
  Buffers first(size_t most) const { return {part_, std::min(bytes, most)}; }

  const size_t bytes;

 private:
  const iovec* part_;
  size_t used_ = 0;
};

// read.cc
Outcome read_data(Call& call, Node& node, Buffers to, uint64_t offset, uint64_t* size = nullptr);
// These two check nothing but bounds, and return false if they meet damage.
bool copy_out(const Pool& pool, arckfs_inode_page& inode, Buffers to, uint64_t at, uint64_t end);
bool copy_out(const Pool& pool, const arckfs_entry* entries, Buffers to);
// Those of the pages [index, end). False if there are more than `most`, or if the index is not that
// of a settled file.
bool find_runs(const Pool& pool, arckfs_inode_page& inode, PageIndex index, PageIndex end,
               std::vector<arckfs_extent>& runs, size_t most);
// SEEK_DATA and SEEK_HOLE.
Outcome seek_data(Call& call, Node& node, uint64_t offset, bool hole);
Outcome read_size(Call& call, Node& node);

// write_data.cc. EDOM if it would start at or past the position's limit.
Outcome write_data(Call& call, Node& node, Buffers from, WritePosition position);

// batch.cc
class Batch {
 public:
  // Checks the arguments of arckfs_write_batch(), which must outlive this.
  int prepare(const arckfs_range* ranges, size_t count, off_t size);
  Outcome write(Call& call, Node& node) const;

 private:
  std::span<const arckfs_range> ranges_;  // in order, apart and not empty
  std::vector<arckfs_range> tidied_;
  uint64_t bytes_ = 0;
  uint64_t end_ = 0;
  off_t size_ = 0;
};

// punch.cc
Outcome punch_data(Call& call, Node& node, uint64_t from, uint64_t to);

// resize.cc
Outcome truncate_data(Call& call, Node& node, uint64_t size);
Outcome allocate_data(Call& call, Node& node, uint64_t from, uint64_t to, bool keep_size);

}  // namespace arckfs_internal::libfs
