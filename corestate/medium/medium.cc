#include "corestate/medium/medium.h"

#include <algorithm>

#include "corestate/base/units.h"
#include "corestate/medium/file_sync.h"

namespace arckfs_internal::inline corestate {

Medium::Medium(std::byte* base, size_t bytes, Persistence mode, cpu::Instructions instructions)
    : base_(base),
      mode_(mode),
      has_hooks_(mode == Persistence::kMsync || next_recorder != nullptr),
      instructions_(instructions),
      file_sync_(mode == Persistence::kMsync ? FileSync::of(base, bytes) : nullptr) {}

int Medium::error() const { return file_sync_ != nullptr ? file_sync_->error() : 0; }

void Medium::copy(void* to, const void* from, size_t bytes, Site site) {
  if (has_hooks_ && !admits(to, bytes)) return;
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
  if (has_hooks_) take_over(to, bytes, true, site);
}

void Medium::zero(void* to, size_t bytes, Site site) {
  for (auto* out = static_cast<std::byte*>(to); bytes != 0;) {
    const size_t count = std::min(bytes, kPageBytes - offset_of(out) % kPageBytes);
    copy(out, kZeroPage, count, site);
    out += count;
    bytes -= count;
  }
}

bool Medium::admits(void* to, size_t bytes) {
  return file_sync_ == nullptr || file_sync_->admits(to, bytes);
}

void Medium::put_hooked(void* to, const void* from, size_t bytes) {
  if (!admits(to, bytes)) return;
  cpu::copy(to, from, bytes);
  stored(to, bytes);
}

void Medium::write_back_hooked(const void* at, size_t bytes, Site site) const {
  if (file_sync_ != nullptr) file_sync_->note(at, bytes);
  if (recorder_ != nullptr) recorder_->written_back(offset_of(at), bytes, site);
}

void Medium::fence_hooked(Site site) const {
  if (file_sync_ != nullptr) file_sync_->sync();
  if (recorder_ != nullptr) recorder_->fenced(site);
}

}  // namespace arckfs_internal::inline corestate
