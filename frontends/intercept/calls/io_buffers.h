// Fits a call to as much of its buffers as can be used. As on Linux, a read or a write stops short
// at the first bad page, and gives EFAULT only if that leaves it nothing to move.
//
// Checking a write's buffers also brings in a page that the mount has yet to supply. That could
// need a lease which the write then holds.
//
// Everything here is used inside a Section.
#pragma once

#include <sys/uio.h>

#include <memory>
#include <span>
#include <vector>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// A buffer up to this size is checked whole, which is cheaper than finding how much will be filled.
constexpr size_t kSmallBufferBytes = 4 * kPageBytes;

constexpr off_t kAtOwnOffset = -1;

enum class Direction : uint8_t { kRead, kWrite };

// The buffers to give libarckfs in place of the program's. Where the call must give EFAULT they are
// null, so that libarckfs still reports first what Linux does. `offset` matters only to a read.
class UsableBuffers {
 public:
  UsableBuffers(Direction direction, arckfs_file* file, const iovec* parts, int count,
                off_t offset);

  [[nodiscard]] const iovec* parts() const { return parts_; }
  [[nodiscard]] int count() const { return count_; }

 private:
  void keep_first(size_t bytes);

  const iovec* parts_;
  int count_;
  std::vector<iovec> shortened_;
};

// The same for a call with one buffer.
iovec usable_buffer_slowly(Direction direction, arckfs_file* file, iovec buffer, off_t offset);

[[gnu::always_inline]] inline iovec usable_buffer(Direction direction, arckfs_file* file,
                                                  iovec buffer, off_t offset) {
  const auto [start, bytes] = buffer;
  if (bytes <= kSmallBufferBytes &&
      (direction == Direction::kRead ? writable(start, bytes) : readable(start, bytes)))
      [[likely]] {
    return buffer;
  }
  return usable_buffer_slowly(direction, file, buffer, offset);
}

// As arckfs_readdir().
long list_into(arckfs_file* directory, char* to, size_t room);

// Runs `fill(char* to, size_t room)`, which returns how many bytes it gave, and never over `most`.
// Only those need be writable.
template <typename Fill>
long fill_buffer(char* to, size_t room, size_t most, Fill fill) {
  room = std::min(room, most);
  if (room <= kSmallBufferBytes && writable(to, room)) return fill(to, room);
  const auto copy = std::make_unique_for_overwrite<char[]>(room);
  const long bytes = fill(copy.get(), room);
  if (bytes <= 0) return bytes;
  if (!writable(to, bytes)) return -EFAULT;
  std::memcpy(to, copy.get(), bytes);
  return bytes;
}

}  // namespace arckfs_internal::preload
