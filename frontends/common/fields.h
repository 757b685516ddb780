// Lists of numbers as text, for state that crosses exec in the environment. Each number is written
// in base 36 and followed by a comma. What is read back is input, and may be anything.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace arckfs_internal::frontends {

constexpr int kFieldBase = 36;

template <typename... Numbers>
void write_fields(std::string& text, Numbers... numbers) {
  for (const uint64_t number : {static_cast<uint64_t>(numbers)...}) {
    std::array<char, 16> digits{};
    text.append(digits.begin(),
                std::to_chars(digits.begin(), digits.end(), number, kFieldBase).ptr);
    text += ',';
  }
}

// Consumes one field for each of `numbers`. False at the end, or if one is malformed.
template <typename... Numbers>
bool read_fields(std::string_view& text, Numbers&... numbers) {
  const auto read = [&text]<typename Number>(Number& number) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, kFieldBase);
    if (error != std::errc() || end == text.end() || *end != ',') return false;
    text.remove_prefix(end + 1 - text.begin());
    number = static_cast<Number>(value);
    return true;
  };
  return (read(numbers) && ...);
}

// A string that has no NUL, as a field for each eight bytes and then a zero.
inline void write_string(std::string& text, std::string_view string) {
  for (size_t at = 0; at < string.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    string.copy(reinterpret_cast<char*>(&word), sizeof(word), at);
    write_fields(text, word);
  }
  write_fields(text, 0);
}

inline std::string read_string(std::string_view& text) {
  std::string string;
  for (uint64_t word = 0; read_fields(text, word) && word != 0;) {
    for (; word != 0; word >>= 8) string += static_cast<char>(word);
  }
  return string;
}

// FNV-1a. Catches accidents; the environment is trusted as far as LD_PRELOAD itself is.
constexpr uint64_t fingerprint(std::string_view bytes, uint64_t seed = 0xcbf29ce484222325) {
  for (const char byte : bytes) seed = (seed ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return seed;
}

}  // namespace arckfs_internal::frontends
