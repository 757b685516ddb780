// Shares one arckfs_file among descriptors, working directories and running calls, and closes it
// when the last lets go. Everything here is used inside a Section.
#pragma once

#include <arckfs/arckfs.h>

#include <atomic>
#include <utility>

#include "frontends/intercept/base/lock.h"

namespace arckfs_internal::preload {

// An OpenFile is never returned to the heap, so a thread may try to take a reference through a
// stale pointer.
struct alignas(128) OpenFile {
  std::atomic<long> references{0};
  arckfs_file* file = nullptr;
  std::atomic<uint64_t> write_hint{0};  // F_SET_RW_HINT
  std::atomic<bool> took_locks{false};  // Since the last close() of a descriptor for it.
  uint64_t uses = 0;                    // Tells this file from earlier ones at the same address.
  OpenFile* next_unused = nullptr;
  const size_t lane = libfs::this_lane();  // To which it returns when it is unused.
};

class FileRef {
 public:
  FileRef() = default;
  FileRef(FileRef&& other) noexcept : open_(other.leak()) {}
  FileRef& operator=(FileRef&& other) noexcept {
    std::swap(open_, other.open_);
    return *this;
  }
  [[gnu::always_inline]] ~FileRef() { reset(); }

  // Takes ownership of `file`.
  static FileRef wrap(arckfs_file* file);
  // Takes back what leak() gave.
  static FileRef adopt(OpenFile* open) { return FileRef(open); }
  // A new reference, or none if the last has gone.
  static FileRef share(OpenFile* open) {
    long count = open->references.load(std::memory_order_relaxed);
    if (libfs::single_threaded()) {
      open->references.store(count + 1, std::memory_order_relaxed);
      return FileRef(open);
    }
    while (count != 0) {
      if (open->references.compare_exchange_weak(count, count + 1)) return FileRef(open);
    }
    return {};
  }

  // Returns the result of closing the file if this was its last reference, and otherwise 0.
  [[gnu::always_inline]] int reset() {
    OpenFile* open = leak();
    if (open == nullptr) return 0;
    long left = 0;
    if (libfs::single_threaded()) {
      left = open->references.load(std::memory_order_relaxed) - 1;
      open->references.store(left, std::memory_order_relaxed);
    } else {
      left = --open->references;
    }
    return left == 0 ? close(open) : 0;
  }

  OpenFile* leak() { return std::exchange(open_, nullptr); }
  [[nodiscard]] OpenFile* shared() const { return open_; }
  [[nodiscard]] arckfs_file* get() const { return open_->file; }
  explicit operator bool() const { return open_ != nullptr; }

  // The unused OpenFiles are locked across a fork.
  static void lock_unused();
  static void unlock_unused(bool in_child);

 private:
  explicit FileRef(OpenFile* open) : open_(open) {}
  [[gnu::noinline]] static int close(OpenFile* open);

  OpenFile* open_ = nullptr;
};

// A cell that holds a FileRef and three flags. Any thread may read it without a lock.
class FileCell {
 public:
  static constexpr uintptr_t kFlagBits = 7;

  [[nodiscard]] bool empty() const { return word_.load(std::memory_order_relaxed) == 0; }
  [[nodiscard]] bool holds_file() const { return pointer(word_.load()) != nullptr; }
  [[nodiscard]] bool holds(const OpenFile* open) const { return pointer(word_.load()) == open; }
  [[nodiscard]] unsigned flags() const { return word_.load() & kFlagBits; }

  [[nodiscard, gnu::always_inline]] FileRef get() const {
    while (OpenFile* open = pointer(word_.load())) {
      FileRef file = FileRef::share(open);
      if (file && pointer(word_.load()) == open) return file;
    }
    return {};
  }

  // Writers exclude each other. Returns what was there.
  FileRef put(FileRef file, unsigned flags = 0) {
    const uintptr_t old = word_.load(std::memory_order_relaxed);
    word_.store(to_word(file.leak()) | flags, std::memory_order_release);
    return FileRef::adopt(pointer(old));
  }

  void set_flags(unsigned flags) { word_.store((word_.load() & ~kFlagBits) | flags); }

 private:
  static OpenFile* pointer(uintptr_t word) {
    return from_word<OpenFile*>(to_word(word & ~kFlagBits));
  }

  std::atomic<uintptr_t> word_{0};
};

}  // namespace arckfs_internal::preload
