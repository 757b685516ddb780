// Tells at a glance that a path is the host's, as most are. It takes no branch on the path's bytes.
#pragma once

#include <emmintrin.h>

#include <cstring>

#include "frontends/intercept/base/user_memory.h"

namespace arckfs_internal::preload {

// False for /proc, for /dev apart from /dev/shm, for /etc/mtab, and for odd spellings of those.
inline bool starts_plainly(const char* path) {
  const auto starts = [path](std::string_view start) {
    return std::memcmp(path, start.data(), start.size()) == 0;
  };
  const auto is_odd = [](char next) { return next == '/' || next == '.'; };
  if (starts("/dev/")) return starts("/dev/shm");
  if (starts("/etc/")) return path[5] != 'm' && !is_odd(path[5]);
  return path[0] != '/' || (!is_odd(path[1]) && !starts("/pro"));
}

// True only if the path can be read, is not empty, has no component that may be `name`, and leads
// to no file that the dispatcher stands in for. A long one, or one near the end of a page, is
// false.
[[gnu::always_inline]] inline bool is_plain_path(const char* path, std::string_view name) {
  using Bits = unsigned __int128;  // One for each byte.
  constexpr size_t kBytes = 8 * sizeof(Bits);
  if (rest_of_page(path) < kBytes || !readable(path) || name.size() >= kBytes) return false;
  Bits ends = 0;
  Bits slashes = 0;
  Bits firsts = 0;
#pragma GCC unroll 8
  for (size_t at = 0; at < kBytes; at += sizeof(__m128i)) {
    const __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(path + at));
    const auto find = [&](char wanted) {
      const unsigned found = _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(wanted)));
      return Bits{found} << at;
    };
    ends |= find('\0');
    slashes |= find('/');
    firsts |= find(name.front());
    if (at == kBytes / 2 - sizeof(__m128i) && ends != 0) break;
  }
  const Bits inside = (ends - 1) & ~ends;
  const Bits namesakes = (slashes << 1 | 1) & firsts & (slashes | ends) >> name.size();
  return ends != 0 && inside != 0 && (namesakes & inside) == 0 && starts_plainly(path);
}

}  // namespace arckfs_internal::preload
