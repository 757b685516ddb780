// The one way to store to a pool. Except for put(), what a thread stores is durable after its next
// fence(), and may be so at any time before. Once a fence has failed, no store reaches the pool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "corestate/medium/cpu.h"
#include "corestate/medium/persistence.h"

namespace arckfs_internal::inline corestate {

class FileSync;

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
         cpu::Instructions instructions = cpu::choose_instructions());

  std::byte* base() const { return base_; }
  uint64_t offset_of(const void* at) const { return static_cast<const std::byte*>(at) - base_; }
  Persistence mode() const { return mode_; }
  // Null unless the mode is kMsync, the only one that can fail.
  FileSync* file_sync() const { return file_sync_.get(); }
  // Whether a fence or a store has failed, in any process; and with which errno.
  bool failed() const { return mode_ == Persistence::kMsync && error() != 0; }
  [[gnu::cold]] int error() const;

  // Stores to the cache alone. It is sure to be durable only after a write_back() and a fence().
  template <typename T>
  void put(T& word, std::type_identity_t<T> value) {
    if (!has_hooks_) [[likely]] {
      store_once(word, value);
    } else if (admits(&word, sizeof word)) {
      store_once(word, value);
      stored(&word, sizeof word);
    }
  }
  void put(void* to, const void* from, size_t bytes) {
    has_hooks_ ? put_hooked(to, from, bytes) : cpu::copy(to, from, bytes);
  }

  // The same, unless the word no longer holds `expected`. Returns whether it did.
  bool put_if(uint64_t& word, uint64_t expected, uint64_t value) {
    if (has_hooks_ && !admits(&word, sizeof word)) return true;
    if (!__sync_bool_compare_and_swap(&word, expected, value)) return false;
    stored(&word, sizeof word);
    return true;
  }

  void write_back(const void* from, size_t bytes, Site site = Site::here()) const {
    if (mode_ == Persistence::kFlush) instructions_.write_back(from, bytes);
    written_back(from, bytes, site);
  }

  // For bytes that the program stored itself. If `streamed`, they did not go through the cache.
  void take_over(const void* from, size_t bytes, bool streamed, Site site = Site::here()) {
    stored(from, bytes);
    streamed ? written_back(from, bytes, site) : write_back(from, bytes, site);
  }

  // A put() and its write_back(). An aligned word is never torn.
  template <typename T>
  void store(T& word, std::type_identity_t<T> value, Site site = Site::here()) {
    put(word, value);
    write_back(&word, sizeof word, site);
  }

  // Whole lines bypass the cache, so other threads too may see them only after the fence.
  void copy(void* to, const void* from, size_t bytes, Site site = Site::here());
  void zero(void* to, size_t bytes, Site site = Site::here());

  // Waits until all that this thread has written back or copied is durable. It is not a full fence:
  // it does not order a later load.
  void fence(Site site = Site::here()) const {
    if (mode_ != Persistence::kVolatile) cpu::store_fence();
    if (has_hooks_) [[unlikely]] {
      fence_hooked(site);
    }
  }

 private:
  void stored(const void* at, size_t bytes) {
    if (recorder_ != nullptr) [[unlikely]] {
      recorder_->stored(offset_of(at), bytes);
    }
  }
  void written_back(const void* at, size_t bytes, Site site) const {
    if (has_hooks_) [[unlikely]] {
      write_back_hooked(at, bytes, site);
    }
  }
  [[gnu::cold, gnu::noinline]] bool admits(void* to, size_t bytes);
  [[gnu::cold, gnu::noinline]] void put_hooked(void* to, const void* from, size_t bytes);
  [[gnu::cold, gnu::noinline]] void write_back_hooked(const void* at, size_t bytes,
                                                      Site site) const;
  [[gnu::cold, gnu::noinline]] void fence_hooked(Site site) const;

  std::byte* const base_;
  const Persistence mode_;
  const bool has_hooks_;  // a recorder or a FileSync must see each step; else one test skips both
  const cpu::Instructions instructions_;
  Recorder* const recorder_ = next_recorder;
  const std::shared_ptr<FileSync> file_sync_;
};

}  // namespace arckfs_internal::inline corestate
