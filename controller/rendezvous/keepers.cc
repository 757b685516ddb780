#include "controller/rendezvous/keepers.h"

#include <vector>

namespace arckfs_internal::hosted {
namespace {

constexpr off_t kFirstOwnByte = off_t{2} * ARCKFS_MAX_SHARES;
constexpr off_t kOwnBytes = off_t{1} << 60;

}  // namespace

// The count moves only once the byte is locked, so every keeper that it includes can be found. Two
// that lock the same byte find out here, and the second takes another.
bool enlist_keeper(Header& header, const Descriptor& keeper) {
  for (;;) {
    const uint64_t made = load_once(header.keepers_made);
    const off_t byte = kFirstOwnByte + static_cast<off_t>(made % kOwnBytes);
    if (!try_lock(keeper.get(), F_RDLCK, byte)) return false;
    if (__sync_bool_compare_and_swap(&header.keepers_made, made, made + 1)) return true;
    try_lock(keeper.get(), F_UNLCK, byte);
  }
}

uint64_t most_keepers(const Header& header) {
  const uint64_t closed = load_once(header.keepers_closed);
  return load_once(header.keepers_made) - closed;
}

// A test tells of one lock in a range, and then what lies on each side of that is searched.
uint64_t count_keepers(Header& header, const Descriptor& keepers) {
  const uint64_t made = load_once(header.keepers_made);
  uint64_t open = 0;
  std::vector<std::pair<off_t, off_t>> ranges{
      {kFirstOwnByte, kFirstOwnByte + static_cast<off_t>(made % kOwnBytes)}};
  while (!ranges.empty()) {
    const auto [first, end] = ranges.back();
    ranges.pop_back();
    struct flock lock {
      F_WRLCK, SEEK_SET, first, end - first, 0
    };
    if (first >= end || fcntl(keepers.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) {
      continue;
    }
    ++open;
    ranges.emplace_back(first, lock.l_start);
    if (lock.l_len != 0 && lock.l_len < end - lock.l_start) {
      ranges.emplace_back(lock.l_start + lock.l_len, end);
    }
  }
  store_once(header.keepers_closed, made - std::min(open, made));
  return open;
}

}  // namespace arckfs_internal::hosted
