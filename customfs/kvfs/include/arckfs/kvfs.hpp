// KVFS for C++20: a move-only type over <arckfs/kvfs.h>, in the manner of <arckfs/arckfs.hpp>.
#ifndef ARCKFS_KVFS_HPP
#define ARCKFS_KVFS_HPP

#include <arckfs/kvfs.h>

#include <arckfs/arckfs.hpp>
#include <string_view>

namespace arck {
inline namespace ARCKFS_CXX_ABI {

// An open store, closed by its destructor. It must not outlive its Pool.
// An empty one (new or moved from) may only be tested or assigned.
class Kv {
 public:
  Kv() noexcept = default;
  explicit Kv(arckfs_kv* owned) noexcept : kv_(owned) {}

  static Result<Kv> open(const File& dir) noexcept {
    arckfs_kv* opened = nullptr;
    const int returned = arckfs_kv_open(dir.get(), &opened);
    return {returned, Kv(opened)};
  }

  explicit operator bool() const noexcept { return kv_ != nullptr; }
  arckfs_kv* handle() const noexcept { return kv_.get(); }

  // Returns the full size, which may be more than `room`.
  Result<size_t> get(Path key, void* to, size_t room) const noexcept {
    const ssize_t size = arckfs_kv_get(handle(), key.c_str(), to, room);
    return {size, static_cast<size_t>(size)};
  }
  Result<std::string> get(Path key) const {
    // The value may grow between two tries.
    for (std::string value(512, '\0');;) {
      const size_t room = value.size();
      const ssize_t size = arckfs_kv_get(handle(), key.c_str(), value.data(), room);
      if (size > ARCKFS_MAX_IO_BYTES) return {-EFBIG, {}};
      value.resize(size < 0 ? 0 : static_cast<size_t>(size));
      if (value.size() <= room) return {size, std::move(value)};
    }
  }
  Result<void> set(Path key, std::string_view value) const noexcept {
    return Result<void>(arckfs_kv_set(handle(), key.c_str(), value.data(), value.size()));
  }
  Result<void> remove(Path key) const noexcept {
    return Result<void>(arckfs_kv_remove(handle(), key.c_str()));
  }
  // In no order.
  Result<std::vector<std::string>> list() const {
    std::vector<std::string> keys;
    const auto add = [](void* context, const char* key) {
      static_cast<std::vector<std::string>*>(context)->emplace_back(key);
      return 0;
    };
    const int returned = arckfs_kv_list(handle(), add, &keys);
    return {returned, std::move(keys)};
  }

 private:
  struct Close {
    void operator()(arckfs_kv* kv) const noexcept { arckfs_kv_close(kv); }
  };

  std::unique_ptr<arckfs_kv, Close> kv_;
};

}  // namespace ARCKFS_CXX_ABI
}  // namespace arck

#endif
