// The kernel, reached without libc: these calls are never dispatched and leave errno alone.
#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace arckfs_internal::preload {

constexpr long kPageBytes = 4096;

using Arguments = std::array<long, 6>;

template <typename T>
long to_word(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

template <typename T>
T from_word(long word) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

// Makes a system call with six arguments. Returns a negative errno on failure.
extern "C" long arckfs_preload_kernel(long number, const long* arguments);
// The `syscall; ret` that it jumps to. With a net, this is one that the net lets through.
extern "C" const void* arckfs_preload_door;

// Returns its argument by a jump. After a system call that is predicted, and a `ret` is not, so a
// function that has made one can end with a tail call of this.
extern "C" long arckfs_preload_return(long result);

template <typename... Words>
long kernel(long number, Words... words) {
  const Arguments arguments{to_word(words)...};
  return arckfs_preload_kernel(number, arguments.data());
}

// False for the pointers that programs pass in order to get EFAULT, such as null and -1.
inline bool plausible(const void* pointer) { return to_word(pointer) >= kPageBytes; }

// Tells host files apart. All zero if the file could not be examined.
struct Identity {
  uint64_t device = 0;
  uint64_t inode = 0;

  explicit operator bool() const { return inode != 0; }
  bool operator==(const Identity&) const = default;
};

// The empty path names `descriptor` itself, or with AT_FDCWD the kernel's working directory.
Identity identify(int descriptor, const char* path = "");

// The path by which the kernel reaches a descriptor's file.
inline constexpr std::string_view kOwnDescriptors = "/proc/self/fd/";
std::string magic_link(int descriptor);

// One that others cannot guess.
uint64_t random_word();

// Writes "arckfs: <what>: <why>" to the kernel's standard error.
void complain(std::string_view what, std::string_view why);
// Complains, and exits as a shell does for a command that it cannot run.
[[noreturn]] void give_up(std::string_view what, std::string_view why);

}  // namespace arckfs_internal::preload
