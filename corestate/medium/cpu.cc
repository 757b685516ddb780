#include "corestate/medium/cpu.h"

#include <immintrin.h>
#include <sys/platform/x86.h>

#include "corestate/format/format.h"
#include "corestate/medium/cpu_keys.h"

namespace arckfs_internal::inline corestate::cpu {
namespace {

template <Level kLevel>
void write_back(const void* from, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(from);
  for (uintptr_t at = start & -uintptr_t{ARCKFS_LINE_BYTES}; at < start + bytes;
       at += ARCKFS_LINE_BYTES) {
    if constexpr (kLevel == Level::kClwbAvx512) {
      asm volatile("clwb (%0)" ::"r"(at) : "memory");
    } else if constexpr (kLevel == Level::kFlushOptAvx2) {
      asm volatile("clflushopt (%0)" ::"r"(at) : "memory");
    } else {
      asm volatile("clflush (%0)" ::"r"(at) : "memory");
    }
  }
}

void stream_sse2(void* to, const void* from, size_t lines) {
  for (size_t i = 0; i < lines * 4; ++i) {
    _mm_stream_si128(static_cast<__m128i*>(to) + i,
                     _mm_loadu_si128(static_cast<const __m128i*>(from) + i));
  }
}

[[gnu::target("avx2")]] void stream_avx2(void* to, const void* from, size_t lines) {
  for (size_t i = 0; i < lines * 2; ++i) {
    _mm256_stream_si256(static_cast<__m256i*>(to) + i,
                        _mm256_loadu_si256(static_cast<const __m256i*>(from) + i));
  }
}

[[gnu::target("avx512f")]] void stream_avx512(void* to, const void* from, size_t lines) {
  for (size_t i = 0; i < lines; ++i) {
    _mm512_stream_si512(static_cast<__m512i*>(to) + i,
                        _mm512_loadu_si512(static_cast<const __m512i*>(from) + i));
  }
}

}  // namespace

// glibc has asked the processor already; asking again traps to the hypervisor in a guest.
Instructions choose_instructions(Level limit) {
  Instructions chosen{write_back<Level::kBaseline>, stream_sse2};
  if (limit >= Level::kFlushOptAvx2) {
    if (CPU_FEATURE_PRESENT(CLFLUSHOPT)) chosen.write_back = write_back<Level::kFlushOptAvx2>;
    if (CPU_FEATURE_ACTIVE(AVX2)) chosen.stream = stream_avx2;
  }
  if (limit >= Level::kClwbAvx512) {
    if (CPU_FEATURE_PRESENT(CLWB)) chosen.write_back = write_back<Level::kClwbAvx512>;
    if (CPU_FEATURE_ACTIVE(AVX512F)) chosen.stream = stream_avx512;
  }
  return chosen;
}

bool has_keys() { return CPU_FEATURE_PRESENT(OSPKE); }

}  // namespace arckfs_internal::inline corestate::cpu
