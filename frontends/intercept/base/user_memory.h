// Checks the memory that a call's arguments point to, so that a bad pointer gives EFAULT.
//
// A check touches one byte of each page, and makes no system call. Its answer holds until the
// program unmaps or protects that memory.
#pragma once

#include <emmintrin.h>

#include <sys/single_threaded.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "corestate/format/format.h"
#include "frontends/intercept/base/probe.h"
#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {

inline size_t rest_of_page(const void* at) { return kPageBytes - (to_word(at) & (kPageBytes - 1)); }

// How many of the bytes come before the first page that fails `kProbe`. Pointers such as null and
// -1 are refused without a fault.
template <auto kProbe, auto kLaterProbe = kProbe>
[[gnu::always_inline]] inline size_t probed_bytes(const void* start, size_t bytes) {
  char* const first = static_cast<char*>(const_cast<void*>(start));
  if (bytes == 0 || to_word(first) < kPageBytes || !kProbe(first)) return 0;
  for (size_t done = rest_of_page(first); done < bytes; done += kPageBytes) {
    // A different line of each page, since first lines all fall in the same few sets of the cache.
    const size_t skew = done / kPageBytes * ARCKFS_LINE_BYTES % kPageBytes;
    if (!kLaterProbe(first + std::min(done + skew, bytes - 1))) return done;
  }
  return bytes;
}

// A call may leave the later part of a buffer alone, and a program may rely on that.
inline bool can_store_beside_threads(void* at) {
  return __libc_single_threaded != 0 ? can_store(at) : can_store_atomically(at);
}

// How many of the bytes can be loaded, or stored to, counting from the first. Checking for a store
// rewrites a byte with its own value, so it is only for memory that the call may overwrite.
[[gnu::always_inline]] inline size_t readable_bytes(const void* start, size_t bytes) {
  return probed_bytes<can_load>(start, bytes);
}
[[gnu::always_inline]] inline size_t writable_bytes(void* start, size_t bytes) {
  return probed_bytes<can_store, can_store_beside_threads>(start, bytes);
}

// Whether all of them can. True if there are none.
inline bool readable(const void* start, size_t bytes) {
  return readable_bytes(start, bytes) == bytes;
}
inline bool writable(void* start, size_t bytes) { return writable_bytes(start, bytes) == bytes; }

// The same for one object.
template <typename T>
bool readable(const T* object) {
  return readable(object, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer
}
template <typename T>
bool writable(T* object) {
  return writable(object, sizeof(T));
}

// The offset of the first `wanted` or NUL; or `most`, or -EFAULT. It is inline because a call of
// libc's costs more than the search, once a system call has emptied the branch predictor.
[[gnu::always_inline]] inline long find_in_string(const char* text, char wanted, size_t most) {
  constexpr long kBlockBytes = sizeof(__m128i);
  if (!readable(text)) return -EFAULT;
  // An aligned block never crosses into another page.
  long at = -(to_word(text) & (kBlockBytes - 1));
  for (unsigned mask = ~0U << -at;; mask = ~0U) {
    const __m128i block = _mm_load_si128(from_word<const __m128i*>(to_word(text) + at));
    mask &= _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(wanted))) |
            _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_setzero_si128()));
    if (mask != 0) return std::min<long>(at + std::countr_zero(mask), most);
    at += kBlockBytes;
    if (static_cast<size_t>(at) >= most) return static_cast<long>(most);
    if (rest_of_page(text + at) == kPageBytes && !can_load(text + at)) return -EFAULT;
  }
}

// As strnlen(), but gives -EFAULT if it comes to a byte that cannot be loaded.
inline long string_length(const char* text, size_t most) {
  return find_in_string(text, '\0', most);
}

// Stores a call's result where the program asked for it. Returns 0 or -EFAULT.
template <typename T>
int copy_out(T* out, const T& value) {
  if (!writable(out)) return -EFAULT;
  std::memcpy(out, &value, sizeof(T));
  return 0;
}

}  // namespace arckfs_internal::preload
