// Randomness that can be replayed, and the choice between a default run and a long one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>

namespace arckfs_test {

// From the environment; empty if it is not set.
std::string variable(const char* name);

// ARCKFS_SEED, or else a fresh number. Prints it, with the way to replay the running test.
uint64_t test_seed();

// Whether ARCKFS_LONG is 1.
bool long_run();

inline uint64_t scaled(uint64_t by_default, uint64_t when_long) {
  return long_run() ? when_long : by_default;
}

// Gives the same values everywhere, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  uint64_t below(uint64_t bound) { return next() % bound; }
  uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
  bool one_in(uint64_t odds) { return below(odds) == 0; }

  template <typename Choices>
  auto pick(const Choices& choices) {
    return *std::next(std::begin(choices), static_cast<ptrdiff_t>(below(std::size(choices))));
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace arckfs_test
