// Fences, write-backs and copies on x86-64.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace arckfs_internal::inline corestate {

// For words that another thread or process may be changing.
template <typename T>
T load_once(const T& word) {
  T value;
  __atomic_load(&word, &value, __ATOMIC_ACQUIRE);
  return value;
}

template <typename T>
void store_once(T& word, std::type_identity_t<T> value) {
  __atomic_store(&word, &value, __ATOMIC_RELEASE);
}

// A store that is visible before any later load is made.
template <typename T>
void store_fenced(T& word, std::type_identity_t<T> value) {
  __atomic_exchange_n(&word, value, __ATOMIC_SEQ_CST);
}

namespace cpu {

inline void relax() { __builtin_ia32_pause(); }

// Any address will do. Unless told of PREFETCHW, a compiler would fetch the line only to share it.
inline void prefetch_to_store(const void* at) { asm volatile("prefetchw (%0)" ::"r"(at)); }

// Keeps earlier loads before later ones. The processor already does.
inline void order_loads() { std::atomic_signal_fence(std::memory_order_seq_cst); }

// Waits for this thread's write-backs and streaming stores.
inline void store_fence() { asm volatile("sfence" ::: "memory"); }
inline void full_fence() { asm volatile("mfence" ::: "memory"); }

// memcpy to or from the pool. Readers race with writers by design and validate afterwards, so the
// thread sanitizer is not shown these accesses.
inline void copy(void* to, const void* from, size_t bytes) {
#ifdef __SANITIZE_THREAD__
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes)::"memory");
#else
  // If GCC can bound the size it uses `rep movsq`, which is slow to start.
  if (__builtin_constant_p(bytes) == 0) asm("" : "+r"(bytes));
  std::memcpy(to, from, bytes);
#endif
}

// One choice of instructions. Streaming takes whole, aligned lines.
struct Instructions {
  void (*write_back)(const void* from, size_t bytes);
  void (*stream)(void* to, const void* from, size_t lines);
};

enum class Level { kBaseline, kFlushOptAvx2, kClwbAvx512 };

// The best that this processor has, up to `limit`.
Instructions choose_instructions(Level limit = Level::kClwbAvx512);

}  // namespace cpu
}  // namespace arckfs_internal::inline corestate
