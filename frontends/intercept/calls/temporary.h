// A descriptor of the host that a handler holds during one call, unknown to the program.
#pragma once

#include <utility>

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

class Temporary {
 public:
  Temporary() = default;
  // Takes the result of a call that makes a descriptor, which may be a negative errno.
  explicit Temporary(long made) : number_(static_cast<int>(made)) {}
  Temporary(Temporary&& other) noexcept : number_(std::exchange(other.number_, -EBADF)) {}
  Temporary& operator=(Temporary other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Temporary() {
    if (number_ < 0) return;
    descriptors().note_closed(number_);
    kernel(SYS_close, number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  // The descriptor, or the negative errno.
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_ = -EBADF;
};

}  // namespace arckfs_internal::preload
