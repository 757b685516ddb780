// Puts the result of a request that the preload serves into a context of the kernel's AIO.
//
// Only the kernel can add an event to a context's ring. So it is given a proxy: a request with the
// program's `data`, which touches nothing and completes at once. That also tells whether the
// context is valid and has room, before any work is done. The proxy's event is then mended, to name
// the program's request and give its result, in one of two places:
//
//   In the ring, before io_submit() returns, for programs that read the ring themselves.
//   In the buffer of io_getevents(). While a thread is in that call the kernel may be copying any
//   event, so the ring is left alone, and the last such thread to leave mends it.
//
// Another thread that read the ring itself could see an event too soon. So in a program with
// threads the ring is given an incompatible feature, which tells its readers to use the call.
#pragma once

#include <linux/aio_abi.h>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

struct Proxy;

// One request's event. It lives inside one Section, since a reader of the event waits for it.
class Completion {
 public:
  explicit Completion(aio_context_t context) : context_(context) {}

  // `request` is a copy of the program's, which is at `address`. Returns 0, or the negative errno
  // of io_submit(). After 0, finish() must be called.
  long start(const iocb& request, const iocb* address);
  void finish(long result);

 private:
  aio_context_t context_;
  Proxy* proxy_ = nullptr;
};

}  // namespace arckfs_internal::preload
