#include "libfs/client/pins.h"

#include <sys/mman.h>

namespace arckfs_internal::libfs {

void extend(std::vector<arckfs_extent>& runs, PageNumber page) {
  if (!runs.empty() &&
      page == (runs.back().first != 0 ? runs.back().first + runs.back().count : 0)) {
    ++runs.back().count;
  } else {
    runs.push_back({page, 1});
  }
}

bool seal(const Mapping& mapping, bool writable, Protection protection) {
  const int access = PROT_READ | (writable ? PROT_WRITE : 0);
  return mapping.base() != nullptr &&
         pkey_mprotect(mapping.base(), mapping.bytes(), access, protection ? 0 : -1) == 0 &&
         madvise(mapping.base(), mapping.bytes(), MADV_DONTFORK) == 0;
}

bool Pins::take_slot(uint32_t& slot) {
  if (!unused_.empty()) {
    slot = unused_.back();
    unused_.pop_back();
    return true;
  }
  constexpr uint32_t kStep = 64;
  slot = control_.pins_used;
  if (slot == ARCKFS_MAX_PINS ||
      (slot % kStep == 0 && !populate(&control_.pins[slot], kStep * sizeof(uint64_t)))) {
    return false;
  }
  store_once(control_.pins_used, slot + 1);
  return true;
}

bool Pins::list(std::span<const arckfs_extent> runs, arckfs_pin_kind kind, Slots& slots) {
  for (arckfs_extent run : runs) {
    while (run.first != 0 && run.count != 0) {
      const uint32_t count = std::min<uint32_t>(run.count, ARCKFS_MAX_PIN_PAGES);
      if (!set_aside(slots)) {
        unlist(slots);
        return false;
      }
      store_fenced(control_.pins[slots.back()], arckfs_pin_word(kind, {run.first, count}));
      run = {run.first + count, run.count - count};
    }
  }
  return true;
}

bool Pins::set_aside(Slots& slots) {
  const Guard lock(mutex_);
  uint32_t slot = 0;
  if (!take_slot(slot)) return false;
  slots.push_back(slot);
  return true;
}

void Pins::unlist(Slots& slots) {
  const Guard lock(mutex_);
  for (const uint32_t slot : slots) store_once(control_.pins[slot], 0);
  unused_.insert(unused_.end(), slots.rbegin(), slots.rend());
  slots.clear();
}

bool Pins::map_run(Mapping& mapping, uint64_t at, arckfs_extent run, bool mapped) {
  if (mapping.base() == nullptr || failures_ >= kMostFailures) return false;
  if (channel_.show(mapping.base() + at, run, mapped)) return true;
  // The addresses between these may still be reserved, or another thread may have been given them.
  ++failures_;
  const uint64_t after = at + run.count * kPageBytes;
  munmap(mapping.base(), at);
  munmap(mapping.base() + after, mapping.bytes() - after);
  mapping.forget();
  return false;
}

Mapping Pins::map(std::span<const arckfs_extent> runs, bool writable, bool mapped) {
  uint64_t pages = 0;
  for (const arckfs_extent run : runs) pages += run.count;
  Mapping mapping = Mapping::reserve(pages * kPageBytes);
  uint64_t at = 0;
  for (const arckfs_extent run : runs) {
    if (run.first != 0 && !map_run(mapping, at, run, mapped)) return {};
    at += run.count * kPageBytes;
  }
  return seal(mapping, writable, protection_) ? std::move(mapping) : Mapping();
}

// One run is somewhere in a window, whose page tables are mostly there already. The one to write
// through would be a way round the protection key, so only its buffers are accessible.
std::byte* Pins::show(std::span<const arckfs_extent> runs, bool writable, Mapping& own) {
  const Channel::Facts& facts = channel_.facts();
  if (runs.size() != 1 || runs[0].first == 0) {
    own = facts.shows == facts.kAnyPages ? map(runs, writable, false) : Mapping();
    if (own.base() != nullptr) {
      madvise(own.base(), own.bytes(), writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    }
    return own.base();
  }
  if (facts.shows == facts.kNothing) return facts.base + runs[0].first * kPageBytes;
  const Guard lock(mutex_);
  Mapping& window = windows_[writable ? 1 : 0];
  if (window.base() == nullptr) {
    Mapping whole = Mapping::reserve(pool_bytes(facts.superblock));
    if (map_run(whole, 0, {0, facts.superblock.geometry.pages}, false) &&
        seal(whole, writable, protection_) &&
        (!is_guarded(writable) || mprotect(whole.base(), whole.bytes(), PROT_NONE) == 0)) {
      window = std::move(whole);
    }
  }
  if (window.base() == nullptr) return nullptr;
  std::byte* const start = window.base() + runs[0].first * kPageBytes;
  const bool is_open = !is_guarded(writable) ||
                       mprotect(start, runs[0].count * kPageBytes, PROT_READ | PROT_WRITE) == 0;
  return is_open ? start : nullptr;
}

bool Pins::can_view() {
  if (views_ != Views::kUntried) return views_ == Views::kPossible;
  const Guard lock(mutex_);
  if (views_ == Views::kUntried) {
    // Linux before 5.14 cannot be made to copy a view's pages, as a fork may need.
    if (madvise(nullptr, 0, MADV_POPULATE_WRITE) == 0) private_window_ = channel_.map_privately();
    void* const trial = view({0, 1});
    trial != nullptr ? void(munmap(trial, kPageBytes)) : drop_private_window();
    views_ = trial != nullptr ? Views::kPossible : Views::kImpossible;
  }
  return views_ == Views::kPossible;
}

// The window has no page tables, so moving a part of it and leaving that mapped makes a duplicate.
void* Pins::view(arckfs_extent run) const {
  if (private_window_.base() == nullptr) return nullptr;
  const size_t bytes = run.count * kPageBytes;
  void* const start = mremap(private_window_.base() + run.first * kPageBytes, bytes, bytes,
                             MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, bytes, MADV_DODUMP);
  return start;
}

void Pins::hide_buffer(std::byte* start, size_t bytes) const {
  if (is_guarded(true)) mprotect(start, bytes, PROT_NONE);
}

}  // namespace arckfs_internal::libfs
