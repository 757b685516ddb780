// What the zero-copy benchmark's program does with its bytes. Both sides of a comparison call the
// same machine code, and it is quick enough for memory to be the limit, except in decode().
#pragma once

#include <cstddef>
#include <cstdint>

namespace arckfs_internal::bench {

// For these three, the memory is whole, aligned lines.

// The sum of the 64-bit words.
uint64_t scan(const char* from, size_t bytes);
// Stores the words `first`, `first + 1` and so on.
void fill(char* to, size_t bytes, uint64_t first);
// The same with non-temporal stores.
void fill_streaming(char* to, size_t bytes, uint64_t first);

// Decodes base64 that has no padding, into three quarters as many bytes. False if it is not that.
bool decode(char* to, const char* from, size_t bytes);

}  // namespace arckfs_internal::bench
