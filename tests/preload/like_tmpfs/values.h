// The values that the tables try for each kind of argument.
#pragma once

#include "tests/preload/like_tmpfs/comparison.h"

namespace arckfs_test {

// Each of the lowest `count` bits in turn, added to `base`.
Values each_bit(int count, long base = 0);
// From `first` to `last`.
Values each_number(long first, long last);

// ---- Descriptors. Those of `f` are at offset 2. ----

Value opened(const char* label, const char* path, int flags);
Value read_only();
Value read_write();
Value directory();
Value other_file();  // g, for reading and writing
Value closed();
// Every kind that a pool has, and one that is closed.
Values descriptors();
// These are the host's on both sides. A pipe's other end stays open unless it is `widowed`.
Value host_file();
Value pipe_to_read(const char* label, const char* contents, int flags = 0, bool widowed = false);
Value pipe_to_write(const char* label, bool full = false, int flags = 0);
Value host_socket();

// ---- Paths ----

Values paths();
// Fewer, to cross with many flags.
Values some_paths();

// ---- Memory. What the call leaves in it is compared. ----

Value bytes(const std::string& label, const std::string& contents);
template <typename T>
Value object(const std::string& label, const T& value) {
  return bytes(label, {reinterpret_cast<const char*>(&value), sizeof value});
}
Value buffer();
// Memory that is not compared.
Value scratch();
// Memory of which only `describe(start)` is compared.
Value described(const char* label, std::string (*describe)(const void*));
// Three iovecs, of 3, `middle` and 2 bytes.
Value vector_of_three(size_t middle = 0);

}  // namespace arckfs_test
