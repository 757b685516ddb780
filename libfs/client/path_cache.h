// The directories in which a thread's latest paths ended, so that the next need not be walked.
#pragma once

#include <arckfs/libfs.h>

#include <array>
#include <string_view>

#include "corestate/base/hash.h"

namespace arckfs_internal::libfs {

// A way from one directory to another. It is good while the path epoch is the same.
struct alignas(64) CachedPath {
  static constexpr size_t kMostBytes = 208;

  bool is_for(uint64_t now, arckfs_node start, std::string_view path) const {
    return epoch == now && from.inode == start.inode && from.generation == start.generation &&
           std::string_view(text.data(), bytes) == path;
  }

  uint64_t epoch = 0;
  arckfs_node from{};
  arckfs_node to{};
  size_t bytes = 0;
  std::array<char, kMostBytes> text;
};

struct PathCache : private std::array<CachedPath, 16> {
  CachedPath& slot_for(arckfs_node start, std::string_view path) {
    return (*this)[(hash_name(path) + start.inode) % size()];
  }
};

}  // namespace arckfs_internal::libfs
