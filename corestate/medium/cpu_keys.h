// The register that holds a thread's rights under each protection key. Particular to x86-64.
#pragma once

#include <cstdint>

namespace arckfs_internal::inline corestate::cpu {

// Two bits for each key, as pkey_set() takes them.
using Rights = uint32_t;
constexpr Rights rights_of(int key, unsigned disabled) { return disabled << 2 * key; }
// What a signal handler starts with.
inline constexpr Rights kDefaultKeyOnly = 0x55555554;

// Without them, the two functions below are illegal instructions.
bool has_keys();

inline Rights rights() {
  Rights now = 0;
  asm volatile("rdpkru" : "=a"(now) : "c"(0) : "rdx");
  return now;
}

// No later load or store starts until every earlier instruction has ended.
inline void set_rights(Rights wanted) {
  asm volatile("wrpkru" ::"a"(wanted), "c"(0), "d"(0) : "memory");
}

}  // namespace arckfs_internal::inline corestate::cpu
