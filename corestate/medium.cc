#include "corestate/medium.h"

#include <sys/mman.h>

#include <algorithm>

#include "corestate/format/format.h"

namespace arckfs_internal {

void Medium::copy(void* to, const void* from, size_t bytes, Site site) {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  if (mode_ != Persistence::kFlush) {
    cpu::copy(out, in, bytes);
  } else {
    const auto through_cache = [&](size_t at, size_t count) {
      if (count == 0) return;
      cpu::copy(out + at, in + at, count);
      instructions_.write_back(out + at, count);
    };
    const size_t head = std::min(bytes, -reinterpret_cast<uintptr_t>(out) % ARCKFS_LINE_BYTES);
    const size_t lines = (bytes - head) / ARCKFS_LINE_BYTES;
    const size_t tail = head + lines * ARCKFS_LINE_BYTES;
    through_cache(0, head);
    instructions_.stream(out + head, in + head, lines);
    through_cache(tail, bytes - tail);
  }
  stored(to, bytes);
  written_back(to, bytes, site);
}

void Medium::zero(void* to, size_t bytes, Site site) {
  alignas(ARCKFS_LINE_BYTES) static constexpr std::byte kZeros[ARCKFS_PAGE_BYTES]{};
  for (auto* out = static_cast<std::byte*>(to); bytes != 0;) {
    const size_t count = std::min(bytes, sizeof kZeros - offset_of(out) % sizeof kZeros);
    copy(out, kZeros, count, site);
    out += count;
    bytes -= count;
  }
}

// The kernel knows which pages are dirty, so naming all of them costs nothing.
void Medium::sync_file() {
  if (msync(base_, bytes_, MS_SYNC) != 0) failed_.store(true, std::memory_order_relaxed);
}

}  // namespace arckfs_internal
