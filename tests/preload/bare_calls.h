// System calls that do not go through libc's wrappers.
#pragma once

#include <unistd.h>

#include <array>
#include <string_view>

namespace arckfs_test {

using Words = std::array<long, 6>;

template <typename... Arguments>
Words words_of(Arguments... arguments) {
  return {(long)arguments...};  // NOLINT(google-readability-casting): pointers and integers
}

// By an instruction of the program's own. Returns a negative errno on failure.
template <typename... Arguments>
long inline_call(long number, Arguments... arguments) {
  const Words words = words_of(arguments...);
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

// By the instruction in getppid(), which the preload neither rewrites nor catches.
inline long unseen_call(long number, const Words& words) {
  const std::string_view code(reinterpret_cast<const char*>(&getppid), 16);
  const char* const door = &code.at(code.find("\x0f\x05\xc3"));
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("sub $128, %%rsp; call *%7; add $128, %%rsp"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth),
                 "b"(door)
               : "rcx", "r11", "memory", "cc");
  return number;
}

}  // namespace arckfs_test
