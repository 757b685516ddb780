// Tells at a glance that a path is the host's, as most are.
#pragma once

#include <emmintrin.h>

#include <cstring>
#include <utility>

#include "frontends/intercept/base/user_memory.h"

namespace arckfs_internal::preload {

// False for /proc, for /dev apart from /dev/shm, for /etc/mtab, and for odd spellings of those.
// Eight bytes must be readable.
inline bool starts_plainly(const char* path) {
  const auto starts = [path](size_t at, const char* four) {
    return std::memcmp(path + at, four, 4) == 0;
  };
  const auto is_odd = [](char next) { return next == '/' || next == '.'; };
  if (starts(0, "/dev")) return starts(4, "/shm");
  if (starts(0, "/etc")) return path[5] != 'm' && !is_odd(path[5]);
  return path[0] == '/' ? !is_odd(path[1]) && !starts(0, "/pro") : path[0] != '\0';
}

// True only if the path is not empty, has no component that may be `name`, and leads to no file
// that the dispatcher stands in for. Its first byte must be readable; no other page is touched.
[[gnu::always_inline]] inline bool is_plain_path(const char* path, std::string_view name) {
  constexpr size_t kBlockBytes = sizeof(__m128i);
  // A bit for each byte of the block.
  const auto find = [](const char* block, char wanted) -> unsigned {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block));
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted)));
  };
  const char* const page_end = path + rest_of_page(path);
  unsigned starts = 1;  // of components
  for (const char* block = path; std::cmp_less(name.size() + kBlockBytes, page_end - block);
       block += kBlockBytes, starts >>= kBlockBytes) {
    const unsigned ends = find(block, '\0');
    starts |= find(block, '/') << 1;
    const unsigned alike = starts & find(block, name.front()) & (ends - 1) & ~ends;
    const char* const after = block + name.size();
    if (alike != 0 && (alike & (find(after, '/') | find(after, '\0'))) != 0) return false;
    if (ends != 0) return starts_plainly(path);
  }
  return false;
}

}  // namespace arckfs_internal::preload
