#include "frontends/intercept/calls/io_buffers.h"

#include <dirent.h>

#include <climits>

namespace arckfs_internal::preload {
namespace {

// Linux refuses a buffer that reaches past the addresses that a program can have, however little of
// it the call would use. Under five-level paging a program may ask for a mapping above the usual
// ones.
bool is_in_user_space(const iovec& part) {
  const uintptr_t start = to_word(part.iov_base);
  const uintptr_t end = (uintptr_t{1} << (start >> 47 == 0 ? 47 : 56)) - kPageBytes;
  return start <= end && part.iov_len <= end - start;
}

// How many of the first `wanted` bytes are good.
size_t good_bytes(Direction direction, std::span<const iovec> parts, size_t wanted) {
  size_t done = 0;
  for (const iovec& part : parts) {
    const size_t bytes = std::min(part.iov_len, wanted - done);
    const size_t good = direction == Direction::kRead ? writable_bytes(part.iov_base, bytes)
                                                      : readable_bytes(part.iov_base, bytes);
    done += good;
    if (good < bytes) break;
  }
  return done;
}

constexpr long kWholeBuffers = LONG_MAX;

// The number of bytes to cut the buffers down to; or kWholeBuffers, or -EFAULT.
long bytes_to_keep(Direction direction, arckfs_file* file, std::span<const iovec> parts,
                   off_t offset) {
  size_t total = 0;
  bool has_null = false;
  for (const iovec& part : parts) {
    if (part.iov_len > SSIZE_MAX) return kWholeBuffers;  // libarckfs refuses that.
    if (!is_in_user_space(part)) return -EFAULT;
    total = std::min<size_t>(total + part.iov_len, ARCKFS_MAX_IO_BYTES);
    has_null |= part.iov_base == nullptr && part.iov_len != 0;
  }
  const bool is_small = total <= kSmallBufferBytes;
  if (is_small && good_bytes(direction, parts, total) == total) return kWholeBuffers;
  const size_t wanted =
      direction == Direction::kRead ? std::min(total, libfs::bytes_ahead(file, offset)) : total;
  const size_t good = good_bytes(direction, parts, wanted);
  if (good == 0 && wanted != 0) return -EFAULT;
  // Buffers that are known to be bad further on are cut too, in case the file grows.
  return good < wanted || is_small || has_null ? static_cast<long>(good) : kWholeBuffers;
}

}  // namespace

UsableBuffers::UsableBuffers(Direction direction, arckfs_file* file, const iovec* parts, int count,
                             off_t offset)
    : parts_(parts), count_(count) {
  if (count <= 0 || count > IOV_MAX) return;
  const long kept = readable(parts, count * sizeof(iovec))
                        ? bytes_to_keep(direction, file, std::span(parts, count), offset)
                        : -EFAULT;
  if (kept < 0) {
    parts_ = nullptr;
  } else if (kept != kWholeBuffers) {
    keep_first(kept);
  }
}

void UsableBuffers::keep_first(size_t bytes) {
  for (const iovec* part = parts_; bytes != 0 && part != parts_ + count_; ++part) {
    shortened_.push_back({part->iov_base, std::min(part->iov_len, bytes)});
    bytes -= shortened_.back().iov_len;
  }
  parts_ = shortened_.data();
  count_ = static_cast<int>(shortened_.size());
}

[[gnu::noinline, gnu::flatten]] iovec usable_buffer_slowly(Direction direction, arckfs_file* file,
                                                           iovec buffer, off_t offset) {
  const long kept = bytes_to_keep(direction, file, {&buffer, 1}, offset);
  if (kept < 0) return {nullptr, buffer.iov_len};
  return kept == kWholeBuffers ? buffer : iovec{buffer.iov_base, static_cast<size_t>(kept)};
}

// Most directories fill only the start of the buffer, so it is checked a growing piece at a time.
long list_into(arckfs_file* directory, char* to, size_t room) {
  size_t done = 0;
  for (size_t piece = kPageBytes;; piece *= 4) {
    const size_t wanted = std::min(piece, room - done);
    const size_t good = writable_bytes(to + done, wanted);
    const long bytes = arckfs_readdir(directory, to + done, good);
    // EINVAL says that the next name does not fit.
    if (bytes <= 0 && done == 0) return bytes == -EINVAL && good < wanted ? -EFAULT : bytes;
    if (bytes <= 0) return static_cast<long>(done);
    const bool may_go_on = good == piece && good - bytes < sizeof(dirent64);
    done += bytes;
    if (!may_go_on) return static_cast<long>(done);
  }
}

}  // namespace arckfs_internal::preload
