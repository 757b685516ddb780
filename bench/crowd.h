// Far more threads or processes than there are processors, which start together.
#pragma once

#include <pthread.h>

#include <array>
#include <memory>

#include "bench/bystander.h"

namespace arckfs_internal::bench {

// For threads or processes, which sleep at it.
class Barrier {
 public:
  void expect_arrivals(uint64_t count) {
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    expect(pthread_barrier_init(&barrier_, &shared, count) == 0, "cannot make a barrier");
  }
  void arrive_and_wait() { pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_;
};

// It has the setting's `processes`, or else its `threads`.
class Crowd {
 public:
  static Crowd& make(const Scale& scale) {
    Crowd& crowd = shared_with_children<Crowd>();
    crowd.size_ = scale.processes != 0 ? scale.processes : scale.threads;
    crowd.are_processes_ = scale.processes != 0;
    crowd.barrier_.expect_arrivals(crowd.size_);
    return crowd;
  }

  uint64_t size() const { return size_; }
  uint64_t since_start_ns() const { return monotonic_ns() - start_ns_; }

  // Each member gets `work = prepare(member)`; then all start on work(), which returns the number
  // of calls that it made. The time is from the first start to the last end, and none exits sooner.
  template <typename Prepare>
  Timing run(Window& window, Prepare prepare) {
    const auto take_part = [&](uint64_t member) {
      auto work = prepare(member);
      barrier_.arrive_and_wait();
      if (uint64_t never = 0; start_ns_.compare_exchange_strong(never, monotonic_ns()))
        window.open();
      calls_ += work();
      if (++finished_ == size_) {
        elapsed_ns_ = since_start_ns();
        window.close();
      }
      barrier_.arrive_and_wait();
    };
    if (are_processes_) {
      in_processes(size_, take_part);
    } else {
      std::vector<std::jthread> threads;
      for (uint64_t member = 0; member < size_; ++member) threads.emplace_back(take_part, member);
    }
    return {calls_, elapsed_ns_};
  }

 private:
  uint64_t size_;
  bool are_processes_;
  Barrier barrier_;
  std::atomic<uint64_t> start_ns_;
  std::atomic<uint64_t> calls_;
  std::atomic<uint64_t> finished_;
  uint64_t elapsed_ns_;
};

// A crowd appends lines of 16 bytes to one file, for `milliseconds` or until it has about
// `file_bytes`. With `apart` each member opens it for itself. open() gives a file with append(),
// and read_at(), which returns the number of bytes that it read.
template <typename Open>
Timing time_crowd_of_appends(const Scale& scale, Window& window, Open open) {
  struct Line {
    uint64_t member;
    uint64_t number;
  };
  constexpr uint64_t kLinesPerLook = 64;  // at the clock
  struct Progress {
    alignas(128) std::atomic<bool> is_over;
    alignas(128) std::atomic<uint64_t> bytes;
  };
  Progress& progress = shared_with_children<Progress>();
  Crowd& crowd = Crowd::make(scale);
  const auto common = std::make_shared<decltype(open())>(open());
  const Timing timing = crowd.run(window, [&](uint64_t member) {
    return [&, member, file = scale.apart ? std::make_shared<decltype(open())>(open()) : common] {
      Line line{member, 0};
      do {
        file->append(&line, sizeof line);
        if (++line.number % kLinesPerLook == 0 &&
            ((progress.bytes += kLinesPerLook * sizeof line) >= scale.file_bytes ||
             crowd.since_start_ns() >= scale.milliseconds * 1'000'000)) {
          progress.is_over = true;
        }
      } while (!progress.is_over.load(std::memory_order_relaxed));
      return line.number;
    };
  });

  std::vector<uint64_t> counts(crowd.size());
  std::array<Line, 4096> lines;
  uint64_t found = 0;
  while (const size_t bytes = common->read_at(lines.data(), sizeof lines, found * sizeof(Line))) {
    expect(bytes % sizeof(Line) == 0, "the log ends in part of a line");
    for (const Line& line : std::span(lines).first(bytes / sizeof(Line))) {
      expect(line.member < counts.size() && line.number == counts[line.member]++,
             "the log lacks a line, or has it out of order");
    }
    found += bytes / sizeof(Line);
  }
  expect(found == timing.calls, "the log lacks a line");
  return timing;
}

}  // namespace arckfs_internal::bench
