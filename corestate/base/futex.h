// Waiting, on words that processes may share. No thread can be cancelled in these.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "corestate/base/units.h"

namespace arckfs_internal::inline corestate {

// Returns early if `word` no longer holds `value`, or on a signal. False if the time ran out.
inline bool wait_on(uint32_t& word, uint32_t value, int64_t timeout_ns) {
  const timespec timeout{timeout_ns / kNanosecondsPerSecond, timeout_ns % kNanosecondsPerSecond};
  return syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout) == 0 || errno != ETIMEDOUT;
}

inline void wake(uint32_t& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

inline void sleep_ns(int64_t duration_ns) {
  uint32_t never = 0;
  wait_on(never, 0, duration_ns);
}

}  // namespace arckfs_internal::inline corestate
