// What the workloads share: timing, checking, and a repeatable random order.
#pragma once

#include <err.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "bench/quantile.h"
#include "bench/workloads.h"

namespace arckfs_internal::bench {

// Passes on the result of a call that must succeed.
template <typename T>
T must(T result, const char* call) {
  if (result < 0) err(1, "%s", call);
  return result;
}

inline void expect(bool holds, const char* otherwise) {
  if (!holds) errx(1, "%s", otherwise);
}

// Times call(0) to call(calls - 1).
template <typename Call>
Timing timed(uint64_t calls, Call call) {
  const uint64_t start = monotonic_ns();
  for (uint64_t i = 0; i < calls; ++i) call(i);
  return {calls, monotonic_ns() - start};
}

// `count` numbers below `limit`, the same in every run. Drawn beforehand to stay out of the timing.
inline std::vector<uint32_t> random_picks(uint64_t count, uint64_t limit, uint64_t seed = 0) {
  std::mt19937_64 random(seed);
  std::vector<uint32_t> picks(count);
  for (uint32_t& pick : picks) pick = random() % limit;
  return picks;
}

// The numbers below `count`, or only 0 if there are none.
inline std::vector<uint32_t> in_order(uint64_t count) {
  std::vector<uint32_t> numbers(std::max<uint64_t>(count, 1));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

inline std::vector<uint32_t> shuffled(uint64_t count, uint64_t seed = 0) {
  std::vector<uint32_t> numbers = in_order(count);
  std::ranges::shuffle(numbers, std::mt19937_64(seed));
  return numbers;
}

// Spins, so that whoever waits starts at once, but lets the verifier have the core.
template <typename Condition>
void spin_until(Condition holds) {
  for (int spins = 0; !holds(); ++spins) {
    if (spins > 10'000) std::this_thread::yield();
  }
}

// What one thread or process did.
struct Lap {
  uint64_t calls;
  uint64_t start_ns;
  uint64_t end_ns;
};

// All their calls, from the first start to the last end.
Timing together(std::span<const Lap> laps);

// Each thread gets `call = prepare(thread)`; then all start together on call(0) to call(each - 1).
// Thread 0 is the caller, so one thread is a process without threads.
template <typename Prepare>
Timing timed_in_threads(const Scale& scale, uint64_t each, Prepare prepare) {
  std::vector<Lap> laps(scale.threads);
  std::vector<uint64_t> each_ns(scale.latency ? scale.threads * each : 0);
  std::atomic<uint64_t> ready = 0;
  const auto work = [&](uint64_t thread) {
    auto call = prepare(thread);
    ++ready;
    spin_until([&] { return ready == scale.threads; });
    const uint64_t start = monotonic_ns();
    if (scale.latency) {
      for (uint64_t i = 0, before = start; i < each; ++i) {
        call(i);
        const uint64_t now = monotonic_ns();
        each_ns[thread * each + i] = now - before;
        before = now;
      }
    } else {
      for (uint64_t i = 0; i < each; ++i) call(i);
    }
    laps[thread] = {each, start, monotonic_ns()};
  };
  {
    std::vector<std::jthread> others;
    for (uint64_t thread = 1; thread < scale.threads; ++thread) others.emplace_back(work, thread);
    work(0);
  }
  for (const int thousandths : {500, 990, 999}) {
    if (scale.latency)
      report("p" + std::to_string(thousandths) + "_ns", quantile(each_ns, thousandths));
  }
  return together(laps);
}

// Runs body(0) to body(count - 1) in child processes, and `meanwhile` here. Waits for them all.
void in_processes(
    uint64_t count, const std::function<void(uint64_t)>& body,
    const std::function<void()>& meanwhile = [] {});

// A value-initialised T that later children share with this process. It is never freed.
template <typename T>
T& shared_with_children() {
  void* memory =
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) err(1, "mmap");
  return *new (memory) T();
}

// This process's resident memory that no file or other process shares.
double private_bytes();

}  // namespace arckfs_internal::bench
