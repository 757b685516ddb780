// What an attempt, or one of its steps, came to.
#pragma once

#include <cerrno>
#include <cstdint>

// Returns the step's outcome from the calling function, unless the step is done. The controller's
// core has a TRY of its own, for its own results.
#define TRY(...)                                                                                  \
  do {                                                                                            \
    if (const ::arckfs_internal::libfs::Outcome tried = (__VA_ARGS__); !tried.ok()) return tried; \
  } while (false)

namespace arckfs_internal::libfs {

// One of: done(count), fail(errno), kRetry and kDeclined.
class [[nodiscard]] Outcome {
 public:
  // From a count or a negative errno, as the API and the controller give them.
  constexpr explicit Outcome(int64_t result) : result_(result) {}

  constexpr bool ok() const { return result_ >= 0; }
  // The count, or the negative errno.
  constexpr int64_t result() const { return result_; }
  constexpr bool operator==(const Outcome&) const = default;

 private:
  int64_t result_;
};

constexpr Outcome done(int64_t count) { return Outcome(count); }
constexpr Outcome fail(int error) { return Outcome(-error); }
inline constexpr Outcome kDone = done(0);
// The attempt has changed nothing that a reader could see, and must be made again. It is an errno
// only so that it can pass through a plug-in; no call returns it.
inline constexpr Outcome kRetry = fail(ERESTART);
// A shorter way has changed nothing that a reader could see, and leaves the work to a longer one: a
// fast path to the general path, or a write without the file's lock to one with it.
inline constexpr Outcome kDeclined = fail(4096);

}  // namespace arckfs_internal::libfs
