// How long to wait for a place in a pool, under either controller.
#pragma once

#include <algorithm>

#include "controller/abi/admission.h"
#include "corestate/base/futex.h"

namespace arckfs_internal::libfs {

// For places that are about to be free: the dead keep theirs until they have been reaped.
inline constexpr int64_t kReapingNs = 10 * kNanosecondsPerSecond;
// For keepers whose processes have attached, and which count twice until they are closed.
inline constexpr int64_t kKeepersNs = 250'000'000;

// For places that the living have. An heir may be racing its own last program's end, and another
// inspector is soon done.
constexpr int64_t patience_with_living_ns(arckfs_client_standing standing) {
  return standing >= ARCKFS_HEIR ? kNanosecondsPerSecond : 0;
}

class Patience {
 public:
  // Sleeps, a little longer each time. False instead if the sleeps have come to `most_ns`.
  bool wait(int64_t most_ns) {
    if (waited_ns_ >= most_ns) return false;
    const int64_t step_ns = std::clamp<int64_t>(waited_ns_ / 2, 200'000, 100'000'000);
    sleep_ns(step_ns);
    waited_ns_ += step_ns;
    return true;
  }

 private:
  int64_t waited_ns_ = 0;
};

}  // namespace arckfs_internal::libfs
