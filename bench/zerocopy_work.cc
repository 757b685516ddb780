// Plain loops for the compiler to vectorise, and a table-driven base64 decoder.
#include "bench/zerocopy_work.h"

#include <immintrin.h>

#include <array>
#include <cstring>
#include <string_view>

namespace arckfs_internal::bench {
namespace {

constexpr uint32_t kInvalid = 0xff000000;

// What a character at each place in a group of four adds to its three bytes, the first lowest.
constexpr auto kBitsOf = [] {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::array<uint32_t, 256>, 4> bits{};
  for (size_t place = 0; place < bits.size(); ++place) {
    bits[place].fill(kInvalid);
    for (uint32_t value = 0; value < kDigits.size(); ++value) {
      bits[place][kDigits[value]] = __builtin_bswap32(value << (26 - 6 * place));
    }
  }
  return bits;
}();

// As wide as the stores of fill() and of the library.
[[gnu::target("avx2")]] void stream_wide(char* to, size_t bytes, int64_t first) {
  __m256i words = _mm256_set_epi64x(first + 3, first + 2, first + 1, first);
  for (size_t at = 0; at < bytes; at += sizeof words, words += 4) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), words);
  }
}

void stream_narrow(char* to, size_t bytes, int64_t first) {
  __m128i words = _mm_set_epi64x(first + 1, first);
  for (size_t at = 0; at < bytes; at += sizeof words, words += 2) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), words);
  }
}

}  // namespace

[[gnu::target_clones("avx2", "default")]] uint64_t scan(const char* from, size_t bytes) {
  const auto* words = reinterpret_cast<const uint64_t*>(from);
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes / sizeof sum; ++i) sum += words[i];
  return sum;
}

[[gnu::target_clones("avx2", "default")]] void fill(char* to, size_t bytes, uint64_t first) {
  auto* words = reinterpret_cast<uint64_t*>(to);
  for (size_t i = 0; i < bytes / sizeof first; ++i) words[i] = first + i;
}

void fill_streaming(char* to, size_t bytes, uint64_t first) {
  (__builtin_cpu_supports("avx2") ? stream_wide : stream_narrow)(to, bytes,
                                                                 static_cast<int64_t>(first));
}

// Each group but the last stores a fourth byte, which the next one overwrites.
bool decode(char* to, const char* from, size_t bytes) {
  if (bytes % 4 != 0) return false;
  uint32_t seen = 0;
  const auto decode_group = [&](size_t stored) {
    const auto* group = reinterpret_cast<const uint8_t*>(from);
    const uint32_t bits =
        kBitsOf[0][group[0]] | kBitsOf[1][group[1]] | kBitsOf[2][group[2]] | kBitsOf[3][group[3]];
    std::memcpy(to, &bits, stored);
    seen |= bits;
  };
  for (; bytes > 4; bytes -= 4, from += 4, to += 3) decode_group(4);
  if (bytes != 0) decode_group(3);
  return (seen & kInvalid) == 0;
}

}  // namespace arckfs_internal::bench
