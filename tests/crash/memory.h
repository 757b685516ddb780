// A pool's memory that records what the product does to it, and can take it all back.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "corestate/base/mapping.h"
#include "corestate/device/superblock.h"

namespace arckfs_test {

using arckfs_internal::kLineBytes;
using arckfs_internal::kPageBytes;
using arckfs_internal::Site;

// A promise that the product did not keep.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Line = std::array<uint64_t, kLineBytes / sizeof(uint64_t)>;
using LineNumber = uint32_t;

struct TraceEvent {
  enum Kind : uint8_t { kStore, kWriteBack, kFence };
  Kind kind;
  uint32_t thread;
  LineNumber first;
  uint32_t lines;  // a store is to one
  Site site;       // not of a store
  Line content;    // of the whole line, after a store
};
using Trace = std::vector<TraceEvent>;

class Memory {
 public:
  struct Mark {
    size_t changes;
    uint64_t hash;
    uint64_t journal_hash;
  };

  // Starts with a newly formatted pool of the least size.
  explicit Memory(size_t bytes = arckfs_internal::kMinPoolBytes);
  ~Memory() { record_nothing(); }
  Memory(const Memory&) = delete;

  std::span<std::byte> bytes() const { return {live_.base(), bytes_}; }
  const Line& line(LineNumber number) const { return recorded()[number]; }
  bool is_zero(uint32_t page) const { return nonzero_lines_[page] == 0; }
  void set(LineNumber number, const Line& content);
  void load(std::span<const std::byte> image);

  uint64_t hash() const { return hash_ + journal_hash_; }
  // A journal that has been played is never read again.
  uint64_t hash_without_journal() const { return hash_; }

  Mark mark() const { return {undo_.size(), hash_, journal_hash_}; }
  void rewind(const Mark& mark);

  // The next engine or client to be made reports here, as a thread of its own.
  const arckfs_internal::Recorder* record_next();
  // For making a pool in other memory.
  static void record_nothing() { arckfs_internal::Medium::next_recorder = nullptr; }
  // Has after_step() called whenever that recorder is told of a store or a write-back.
  void interrupt(const arckfs_internal::Recorder* recorder, std::function<void()> after_step);
  // The calling thread's fences, from now on, do nothing for the first thread's write-backs.
  static void become_second_thread();
  size_t events_traced() const { return trace_->size(); }
  // Where events go from now on. With null they can still be rewound.
  void trace_into(Trace* trace) { trace_ = trace; }
  // Throws if the pool holds anything that no recorder was told of.
  void check_all_recorded() const;

 private:
  class Thread : public arckfs_internal::Recorder {
   public:
    Thread(Memory& memory, uint32_t number) : memory_(memory), number_(number) {}
    void stored(uint64_t offset, size_t bytes) override;
    void written_back(uint64_t offset, size_t bytes, Site site) override;
    void fenced(Site site) override;

   private:
    void add(TraceEvent event);
    void record_store(uint64_t offset, size_t bytes);

    Memory& memory_;
    const uint32_t number_;
  };

  // More than are ever alive, or have write-backs outstanding, at once.
  static constexpr uint32_t kThreads = 1 << 16;

  Line* recorded() const { return reinterpret_cast<Line*>(recorded_.base()); }
  Line* live() const { return reinterpret_cast<Line*>(live_.base()); }
  void replace(LineNumber number, const Line& content);
  void record(LineNumber number, const Line& content);

  const size_t bytes_;
  arckfs_internal::Mapping live_;
  arckfs_internal::Mapping recorded_;  // changed only by what recorders report
  LineNumber journal_first_;
  LineNumber journal_lines_;
  std::vector<std::pair<LineNumber, Line>> undo_;
  uint64_t hash_ = 0;  // sums over the lines, less those of the formatted pool
  uint64_t journal_hash_ = 0;
  std::deque<Thread> threads_;
  uint32_t next_thread_ = 0;
  Trace* trace_ = nullptr;
  const arckfs_internal::Recorder* interrupted_ = nullptr;
  std::function<void()> after_step_;
  std::vector<uint8_t> nonzero_lines_;  // in each page
};

// Rewinds the memory as it goes out of scope.
class Excursion {
 public:
  explicit Excursion(Memory& memory) : memory_(memory), mark_(memory.mark()) {}
  Excursion(const Excursion&) = delete;
  ~Excursion() {
    memory_.trace_into(nullptr);
    memory_.rewind(mark_);
  }

 private:
  Memory& memory_;
  const Memory::Mark mark_;
};

// Sets the time that files are stamped with, so that a seed decides every byte of an image.
void set_file_time(int64_t seconds);
// From now on the monotonic clock gains that much whenever it is read.
void hurry_the_clock(int64_t milliseconds);

}  // namespace arckfs_test
