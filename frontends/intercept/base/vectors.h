// Tells vectors.S which registers the processor has.
#pragma once

#include <sys/platform/x86.h>

#include <cstdint>

#include "frontends/intercept/base/slot.h"

extern "C" uint8_t arckfs_preload_vectors;

namespace arckfs_internal::preload {

// Before the first call is caught. glibc's tunables can hide registers from its own functions, but
// not from the program, so this asks what the kernel has enabled.
inline void find_vector_registers() {
  constexpr uint32_t kAvxState = 0x06;
  constexpr uint32_t kAvx512State = 0xe6;
  uint32_t enabled = 0;
  if (CPU_FEATURE_PRESENT(OSXSAVE)) asm("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
  if ((enabled & kAvxState) == kAvxState) arckfs_preload_vectors = VECTORS_AVX;
  if ((enabled & kAvx512State) == kAvx512State && CPU_FEATURE_PRESENT(AVX512BW)) {
    arckfs_preload_vectors = VECTORS_AVX512;
  }
}

}  // namespace arckfs_internal::preload
