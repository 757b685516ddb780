// A move-only type over <arckfs/mman.h>, which documents the calls. The conventions of
// <arckfs/arckfs.hpp> apply.
#ifndef ARCKFS_MMAN_HPP
#define ARCKFS_MMAN_HPP

#include <arckfs/mman.h>

#include <arckfs/arckfs.hpp>
#include <string_view>

namespace arck {
inline namespace ARCKFS_CXX_ABI {

// Part of a file, unmapped by its destructor. It may outlive the File, but not the Pool.
// An empty one (new, moved from or released) has no bytes.
class Mapping {
 public:
  Mapping() noexcept = default;

  static Result<Mapping> map(const File& file, off_t offset, size_t bytes,
                             int protection = PROT_READ | PROT_WRITE,
                             int flags = MAP_SHARED) noexcept {
    void* start = nullptr;
    const int returned = arckfs_mmap(file.get(), nullptr, bytes, protection, flags, offset, &start);
    return {returned, returned < 0 ? Mapping() : Mapping(start, bytes)};
  }

  explicit operator bool() const noexcept { return data_ != nullptr; }
  char* data() const noexcept { return data_.get(); }
  size_t size() const noexcept { return data_ ? data_.get_deleter().bytes : 0; }
  std::string_view text() const noexcept { return {data(), size()}; }
  [[nodiscard]] void* release() noexcept { return data_.release(); }

  Result<void> msync() const noexcept {
    return Result<void>(arckfs_msync(data(), size(), MS_SYNC));
  }
  Result<void> populate() const noexcept { return Result<void>(arckfs_populate(data(), size())); }

 private:
  struct Unmap {
    void operator()(char* data) const noexcept { arckfs_munmap(data, bytes); }
    size_t bytes;
  };

  Mapping(void* owned, size_t bytes) noexcept : data_(static_cast<char*>(owned), Unmap{bytes}) {}

  std::unique_ptr<char, Unmap> data_{nullptr, Unmap{0}};
};

}  // namespace ARCKFS_CXX_ABI
}  // namespace arck

#endif
