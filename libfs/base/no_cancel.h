// Keeps a thread from being cancelled, as it could be at open(), close() and others.
#pragma once

#include <pthread.h>

namespace arckfs_internal::libfs {

class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancel(const NoCancel&) = delete;
  // Under asynchronous cancellation, a request that has come meanwhile takes effect here.
  ~NoCancel() noexcept(false) { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

}  // namespace arckfs_internal::libfs
