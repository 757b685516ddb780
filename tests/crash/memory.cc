// Keeps a second copy of the pool, which gives a store's old bytes and shows up unrecorded stores.
#include "tests/crash/memory.h"

#include <algorithm>
#include <cstring>

#include "corestate/base/hash.h"
#include "tests/rig/rig.h"
#include "tests/support/geometry.h"

namespace arckfs_test {

using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::verifier;    // NOLINT(google-build-using-namespace)

namespace {

int64_t file_seconds = 0;
int64_t hurry_ms = 0;
int64_t gained_ms = 0;
thread_local bool second_thread = false;

// Inlined, where the array's own comparison would call memcmp().
bool same(const Line& a, const Line& b) {
  uint64_t different = 0;
  for (size_t word = 0; word < a.size(); ++word) different |= a[word] ^ b[word];
  return different == 0;
}
bool blank(const Line& line) { return same(line, {}); }

uint64_t hash_of(LineNumber number, const Line& content) {
  return blank(content) ? 0 : XXH3_64bits_withSeed(&content, sizeof content, number);
}

}  // namespace

void set_file_time(int64_t seconds) { file_seconds = seconds; }
void hurry_the_clock(int64_t milliseconds) { hurry_ms = milliseconds; }

Memory::Memory(size_t bytes)
    : bytes_(bytes), recorded_(Mapping::of_zeros(bytes_)), nonzero_lines_(bytes_ / kPageBytes) {
  record_nothing();
  set_file_time(0);
  live_ = formatted_memory(bytes_);
  for (LineNumber number = 0; number < bytes_ / kLineBytes; ++number) {
    if (!blank(live()[number])) replace(number, live()[number]);
  }
  const arckfs_geometry geometry = plan_geometry(kMinPoolBytes);
  journal_first_ = geometry.journal * ARCKFS_PAGE_LINES;
  journal_lines_ = geometry.journal_pages * ARCKFS_PAGE_LINES;
  for (uint32_t number = 0; number < kThreads; ++number) threads_.emplace_back(*this, number);
}

void Memory::replace(LineNumber number, const Line& content) {
  nonzero_lines_[number / ARCKFS_PAGE_LINES] += int{blank(line(number))} - int{blank(content)};
  recorded()[number] = content;
}

void Memory::record(LineNumber number, const Line& content) {
  const Line& known = recorded()[number];
  undo_.emplace_back(number, known);
  (number - journal_first_ < journal_lines_ ? journal_hash_ : hash_) +=
      hash_of(number, content) - hash_of(number, known);
  replace(number, content);
}

void Memory::set(LineNumber number, const Line& content) {
  if (same(content, line(number))) return;
  record(number, content);
  live()[number] = content;
}

void Memory::load(std::span<const std::byte> image) {
  for (LineNumber number = 0; number < bytes_ / kLineBytes; ++number) {
    set(number, reinterpret_cast<const Line*>(image.data())[number]);
  }
}

void Memory::rewind(const Mark& mark) {
  for (; undo_.size() > mark.changes; undo_.pop_back()) {
    const auto& [number, content] = undo_.back();
    replace(number, content);
    live()[number] = content;
  }
  hash_ = mark.hash;
  journal_hash_ = mark.journal_hash;
}

const Recorder* Memory::record_next() {
  return Medium::next_recorder = &threads_[next_thread_++ % kThreads];
}

void Memory::interrupt(const Recorder* recorder, std::function<void()> after_step) {
  interrupted_ = recorder;
  after_step_ = std::move(after_step);
}

void Memory::become_second_thread() { second_thread = true; }

void Memory::check_all_recorded() const {
  if (std::memcmp(live(), recorded(), bytes_) == 0) return;
  const size_t offset =
      std::mismatch(live_.base(), live_.base() + bytes_, recorded_.base()).first - live_.base();
  std::memcpy(live(), recorded(), bytes_);
  throw Violation("a store bypassed the recorder, at byte " + std::to_string(offset % kPageBytes) +
                  " of page " + std::to_string(offset / kPageBytes));
}

void Memory::Thread::stored(uint64_t offset, size_t bytes) {
  record_store(offset, bytes);
  if (memory_.interrupted_ == this && !second_thread) memory_.after_step_();
}

// A store that changes nothing allows no new image, so it is left out.
void Memory::Thread::record_store(uint64_t offset, size_t bytes) {
  const std::byte* const live = memory_.live_.base();
  if (std::memcmp(live + offset, memory_.recorded_.base() + offset, bytes) == 0) return;
  for (const uint64_t end = offset + bytes; offset < end;) {
    const LineNumber number = offset / kLineBytes;
    const size_t count = std::min(end - offset, kLineBytes - offset % kLineBytes);
    Line content = memory_.line(number);
    if (count == kLineBytes) {
      content = memory_.live()[number];
    } else {
      std::memcpy(reinterpret_cast<char*>(&content) + offset % kLineBytes, live + offset, count);
    }
    offset += count;
    if (same(content, memory_.line(number))) continue;
    memory_.record(number, content);
    if (memory_.trace_ != nullptr) add({TraceEvent::kStore, 0, number, 1, {}, content});
  }
}

void Memory::Thread::written_back(uint64_t offset, size_t bytes, Site site) {
  if (bytes == 0) return;
  const LineNumber first = offset / kLineBytes;
  const LineNumber end = divide_up(offset + bytes, kLineBytes);
  add({TraceEvent::kWriteBack, 0, first, end - first, site, {}});
  if (memory_.interrupted_ == this && !second_thread) memory_.after_step_();
}

void Memory::Thread::fenced(Site site) { add({TraceEvent::kFence, 0, 0, 0, site, {}}); }

void Memory::Thread::add(TraceEvent event) {
  if (memory_.trace_ == nullptr) return;
  event.thread = number_ + (second_thread ? kThreads : 0);
  memory_.trace_->push_back(event);
}

}  // namespace arckfs_test

// The linker sends the product's calls here.
extern "C" int __real_clock_gettime(clockid_t clock, timespec* out);
extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* out) {
  if (clock == CLOCK_REALTIME_COARSE) {
    *out = {arckfs_test::file_seconds, 0};
    return 0;
  }
  const int result = __real_clock_gettime(clock, out);
  if (clock == CLOCK_MONOTONIC && arckfs_test::hurry_ms != 0) {
    out->tv_sec += (arckfs_test::gained_ms += arckfs_test::hurry_ms) / 1000;
  }
  return result;
}
