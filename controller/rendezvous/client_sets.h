// Sets of client numbers, in memory that processes share. Any of them may be killed at any point.
#pragma once

#include <algorithm>
#include <bit>

#include "corestate/format/format.h"
#include "corestate/medium/cpu.h"

namespace arckfs_internal::hosted {

inline constexpr uint32_t kClientWords = (ARCKFS_MAX_CLIENTS + 63) / 64;

inline void set_bit(uint64_t* words, uint32_t bit) {
  __atomic_fetch_or(&words[bit / 64], uint64_t{1} << bit % 64, __ATOMIC_SEQ_CST);
}

// Clears the word, and calls visit(first + N) for each bit N that was set.
template <typename Visit>
void drain_word(uint64_t& word, uint32_t first, Visit visit) {
  if (load_once(word) == 0) return;
  for (uint64_t bits = __atomic_exchange_n(&word, 0, __ATOMIC_SEQ_CST); bits != 0;
       bits &= bits - 1) {
    visit(first + std::countr_zero(bits));
  }
}

// The clients that have something for the verifier. It watches one cache line, which has the bits
// of the first 192 clients, and for the others a bit for each word of theirs.
class alignas(64) PendingClients {
 public:
  void add(uint32_t client) {
    set_bit(words_, client);
    if (client / 64 >= kNearWords) set_bit(summary_, client / 64);
  }

  bool empty() const {
    const auto is_clear = [](const uint64_t& word) { return load_once(word) == 0; };
    return std::ranges::all_of(summary_, is_clear) &&
           std::all_of(words_, words_ + kNearWords, is_clear);
  }

  // Empties the set, and calls visit(client) for each that was in it.
  template <typename Visit>
  void drain(Visit visit) {
    const auto drain_clients = [&](uint32_t word) {
      if (word < kClientWords) drain_word(words_[word], word * 64, visit);
    };
    for (uint32_t word = 0; word < kNearWords; ++word) drain_clients(word);
    for (uint32_t i = 0; i < kSummaryWords; ++i) drain_word(summary_[i], i * 64, drain_clients);
  }

 private:
  static constexpr uint32_t kSummaryWords = 5;
  static constexpr uint32_t kNearWords = 64 / sizeof(uint64_t) - kSummaryWords;
  static_assert(kClientWords <= kSummaryWords * 64);

  uint64_t summary_[kSummaryWords];
  uint64_t words_[kClientWords];
};

// The places that are taken. A client adds its own while it holds that place's lock, and the
// verifier removes it once it has reaped the client.
class alignas(64) ClaimedPlaces {
 public:
  void add(uint32_t client) { set_bit(words_, client); }
  void remove(uint32_t client) {
    __atomic_fetch_and(&words_[client / 64], ~(uint64_t{1} << client % 64), __ATOMIC_SEQ_CST);
  }
  bool has(uint32_t client) const {
    return (load_once(words_[client / 64]) >> client % 64 & 1) != 0;
  }

  // The first place in [from, end) that is taken, or that is free; or else `end`.
  uint32_t next_taken(uint32_t from, uint32_t end) const { return next(from, end, 0); }
  uint32_t next_free(uint32_t from, uint32_t end) const { return next(from, end, ~uint64_t{0}); }

  uint32_t count() const {
    uint32_t sum = 0;
    for (const uint64_t& word : words_) {
      if (const uint64_t bits = load_once(word); bits != 0) sum += std::popcount(bits);
    }
    return sum;
  }

 private:
  uint32_t next(uint32_t from, uint32_t end, uint64_t flipped) const {
    for (; from < end; from = (from / 64 + 1) * 64) {
      const uint64_t bits = (load_once(words_[from / 64]) ^ flipped) >> from % 64;
      if (bits != 0) return std::min<uint32_t>(from + std::countr_zero(bits), end);
    }
    return end;
  }

  uint64_t words_[kClientWords];
};

}  // namespace arckfs_internal::hosted
