// The one way to store to a pool. Except for put(), what a thread stores is durable after its next
// fence(), and may be so at any time before.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "corestate/cpu.h"
#include "corestate/persistence.h"

namespace arckfs_internal {

// Where in the source a step was asked for.
struct Site {
  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  int line;
};

// Sees every step, just after it is taken. The power-cut tests install one.
class Recorder {
 public:
  virtual ~Recorder() = default;
  virtual void stored(uint64_t offset, size_t bytes) = 0;
  virtual void written_back(uint64_t offset, size_t bytes, Site site) = 0;
  virtual void fenced(Site site) = 0;
};

class Medium {
 public:
  // Media made while this is set report to it.
  static inline Recorder* next_recorder = nullptr;

  Medium(std::byte* base, size_t bytes, Persistence mode,
         cpu::Instructions instructions = cpu::choose_instructions())
      : base_(base), bytes_(bytes), mode_(mode), instructions_(instructions) {}

  std::byte* base() const { return base_; }
  uint64_t offset_of(const void* at) const { return static_cast<const std::byte*>(at) - base_; }
  Persistence mode() const { return mode_; }
  // Whether a fence has ever failed. Nothing is known to be durable from then on.
  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  // Stores to the cache alone.
  template <typename T>
  void put(T& word, std::type_identity_t<T> value) {
    store_once(word, value);
    stored(&word, sizeof word);
  }
  void put(void* to, const void* from, size_t bytes) {
    cpu::copy(to, from, bytes);
    stored(to, bytes);
  }

  void write_back(const void* from, size_t bytes, Site site = Site::here()) {
    if (mode_ == Persistence::kFlush) instructions_.write_back(from, bytes);
    written_back(from, bytes, site);
  }

  // For bytes that the program stored itself. If `streamed`, they did not go through the cache.
  void take_over(const void* from, size_t bytes, bool streamed, Site site = Site::here()) {
    stored(from, bytes);
    streamed ? written_back(from, bytes, site) : write_back(from, bytes, site);
  }

  // Atomic.
  template <typename T>
  void store(T& word, std::type_identity_t<T> value, Site site = Site::here()) {
    put(word, value);
    write_back(&word, sizeof word, site);
  }

  // Whole lines bypass the cache, so other threads too may see them only after the fence.
  void copy(void* to, const void* from, size_t bytes, Site site = Site::here());
  void zero(void* to, size_t bytes, Site site = Site::here());

  void fence(Site site = Site::here()) {
    if (mode_ == Persistence::kMsync) [[unlikely]] {
      sync_file();
    } else if (mode_ != Persistence::kVolatile) {
      cpu::store_fence();
    }
    if (recorder_ != nullptr) [[unlikely]] {
      recorder_->fenced(site);
    }
  }

 private:
  void stored(const void* at, size_t bytes) {
    if (recorder_ != nullptr) [[unlikely]] {
      recorder_->stored(offset_of(at), bytes);
    }
  }
  void written_back(const void* at, size_t bytes, Site site) {
    if (recorder_ != nullptr) [[unlikely]] {
      recorder_->written_back(offset_of(at), bytes, site);
    }
  }
  [[gnu::noinline]] void sync_file();

  std::byte* const base_;
  const size_t bytes_;
  const Persistence mode_;
  const cpu::Instructions instructions_;
  Recorder* const recorder_ = next_recorder;
  std::atomic<bool> failed_ = false;
};

}  // namespace arckfs_internal
