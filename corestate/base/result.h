// Failures that a person will read. Paths that only report to a program return a negative errno.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <variant>

// For states that only a mistake of ours could produce; never for input.
#define ARCKFS_CHECK(condition) \
  ((condition) ? void() : ::arckfs_internal::check_failed(#condition, __FILE__, __LINE__))

// Returns a failed Status or Result from the calling function.
#define RETURN_IF_FAILED(...)                                                   \
  do {                                                                          \
    if (const auto& tried = (__VA_ARGS__); !tried.ok()) return tried.failure(); \
  } while (false)

// The value of a Result. If it has none, the calling function returns its failure.
#define VALUE_OR_RETURN(...)                 \
  ({                                         \
    auto tried = (__VA_ARGS__);              \
    if (!tried.ok()) return tried.failure(); \
    std::move(*tried);                       \
  })

// `arckfs` names the C API's pool type, so the namespace cannot have that name.
namespace arckfs_internal::inline corestate {

[[noreturn]] inline void check_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "arckfs: %s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

struct Failure {
  int code;           // a positive errno
  std::string cause;  // one line; it leaves naming the pool to whoever prints it
};

// Unlike strerror(), it takes no lock and no memory of libc's.
inline Failure errno_failure(int code) {
  const char* const known = strerrordesc_np(code);
  return {code, known != nullptr ? known : "error " + std::to_string(code)};
}

// The failure of the system call just made, as "`doing`: reason".
inline Failure system_failure(const std::string& doing) {
  const int code = errno;
  return {code, doing + ": " + errno_failure(code).cause};
}

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}            // NOLINT(google-explicit-constructor)
  Result(Failure failure) : state_(std::move(failure)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return state_.index() == 0; }
  const Failure& failure() const { return *checked(std::get_if<1>(&state_)); }
  T& operator*() { return *checked(std::get_if<0>(&state_)); }
  T* operator->() { return &**this; }

 private:
  template <typename U>
  static U* checked(U* part) {
    ARCKFS_CHECK(part != nullptr);
    return part;
  }

  std::variant<T, Failure> state_;
};

using Status = Result<std::monostate>;
inline constexpr std::monostate kOk;

}  // namespace arckfs_internal::inline corestate
