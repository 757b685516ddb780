// Memory that a handler keeps while it waits outside a Section.
#pragma once

#include <pthread.h>

#include <utility>

#include "frontends/intercept/base/section.h"

// glibc exports these two, but no longer declares them.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int execute);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace arckfs_internal::preload {

// A wait may end by cancellation, or by a longjmp() out of a signal handler. Neither runs the
// preload's destructors, but glibc runs this kind of cleanup handler for both.
template <typename Item>
class Scratch {
 public:
  explicit Scratch(size_t count) {
    _pthread_cleanup_push(&cleanup_, release, this);
    const Section section;
    items_ = new Item[count];
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    release(this);
    _pthread_cleanup_pop(&cleanup_, 0);
  }
  [[nodiscard]] Item* get() const { return items_; }

 private:
  static void release(void* self) {
    const Section section;
    delete[] std::exchange(static_cast<Scratch*>(self)->items_, nullptr);
  }

  _pthread_cleanup_buffer cleanup_{};
  Item* items_ = nullptr;
};

}  // namespace arckfs_internal::preload
