// Move-only types over <arckfs/zerocopy.h>, which documents the calls. The conventions of
// <arckfs/arckfs.hpp> apply.
//
// Neither type may outlive its Pool. A forked child has no snapshots or buffers, so it should
// release() the objects that it inherits.
#ifndef ARCKFS_ZEROCOPY_HPP
#define ARCKFS_ZEROCOPY_HPP

#include <arckfs/zerocopy.h>

#include <arckfs/arckfs.hpp>
#include <string_view>

namespace arck {
inline namespace ARCKFS_CXX_ABI {

// Bytes of a file that never change, ended by its destructor. It may outlive the File.
// An empty one (new, moved from, released or taken at the end of the file) has no bytes.
class Snapshot {
 public:
  Snapshot() noexcept = default;

  static Result<Snapshot> peek(const File& file, off_t offset, size_t bytes) noexcept {
    const void* taken = nullptr;
    const ssize_t length = arckfs_peek(file.get(), offset, bytes, &taken);
    return {length, length < 0 ? Snapshot() : Snapshot(taken, static_cast<size_t>(length))};
  }

  explicit operator bool() const noexcept { return data_ != nullptr; }
  const char* data() const noexcept { return data_.get(); }
  size_t size() const noexcept { return data_ ? bytes_ : 0; }
  std::string_view text() const noexcept { return {data(), size()}; }
  [[nodiscard]] const void* release() noexcept { return data_.release(); }

 private:
  struct Unpeek {
    void operator()(const char* data) const noexcept { arckfs_unpeek(data); }
  };

  Snapshot(const void* owned, size_t bytes) noexcept
      : data_(static_cast<const char*>(owned)), bytes_(bytes) {}

  std::unique_ptr<const char, Unpeek> data_;
  size_t bytes_ = 0;
};

// Pool memory to fill and then patch into a file. Its destructor frees it otherwise.
// An empty one (new, moved from, released or patched) has no bytes.
class Buffer {
 public:
  Buffer() noexcept = default;

  static Result<Buffer> alloc(const Pool& pool, off_t offset, size_t bytes) noexcept {
    void* made = nullptr;
    const int returned = arckfs_buffer_alloc(pool.get(), offset, bytes, &made);
    return {returned, returned < 0 ? Buffer() : Buffer(made, bytes)};
  }

  explicit operator bool() const noexcept { return data_ != nullptr; }
  char* data() const noexcept { return data_.get(); }
  size_t size() const noexcept { return data_ ? bytes_ : 0; }
  [[nodiscard]] void* release() noexcept { return data_.release(); }

  // Each leaves this empty if it succeeds.
  Result<void> patch(const File& file, size_t bytes, off_t offset) noexcept {
    return consumed(arckfs_patch(file.get(), data(), bytes, offset));
  }
  Result<void> patch_streamed(const File& file, size_t bytes, off_t offset) noexcept {
    return consumed(arckfs_patch_streamed(file.get(), data(), bytes, offset));
  }

 private:
  struct Free {
    void operator()(char* data) const noexcept { arckfs_buffer_free(data); }
  };

  Buffer(void* owned, size_t bytes) noexcept : data_(static_cast<char*>(owned)), bytes_(bytes) {}

  Result<void> consumed(int returned) noexcept {
    if (returned >= 0) static_cast<void>(release());
    return Result<void>(returned);
  }

  std::unique_ptr<char, Free> data_;
  size_t bytes_ = 0;
};

}  // namespace ARCKFS_CXX_ABI
}  // namespace arck

#endif
