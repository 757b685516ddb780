// What protection costs, and what delegation gains, against an attachment that has neither.
//
// The two attachments take many short turns, so that a noisy machine treats them alike. Each has a
// directory with a file, and halfway they change places, since some memory is slower than other.
// It needs 1.5 GiB in /dev/shm, and the memory is emulated.

#include <algorithm>
#include <arckfs/zerocopy.hpp>
#include <cmath>

#include "bench/measure.h"
#include "bench/scratch_pool.h"
#include "corestate/views/pool.h"

namespace arckfs_internal {
namespace {

constexpr uint64_t kPoolBytes = uint64_t{3} << 29;
constexpr size_t kFileBytes = size_t{256} << 20;
constexpr size_t kLargest = size_t{2} << 20;
constexpr size_t kTurns = 101;  // in each place

// An attachment at work in one of the two places. Every write of a byte gives it the same value.
class Side {
 public:
  Side(const arck::Pool& pool, size_t place, const std::string& contents)
      : pool_(pool), contents_(contents) {
    const arck::File root = pool.root().value();
    const std::string name = std::to_string(place);
    if (!root.stat(name)) root.mkdir(name).value();
    directory_ = root.open(name, O_RDONLY | O_DIRECTORY).value();
    file_ = directory_.open("file", O_RDWR | O_CREAT).value();
    for (size_t at = 0; at < kFileBytes; at += kLargest) write(at, kLargest);
    file_.commit().value();
    // So that every page has its shadow, and both are mapped.
    for (size_t at = 0; at < 2 * kFileBytes; at += kLargest) write(at % kFileBytes, kLargest);
  }

  void write(size_t at, size_t bytes) {
    file_.pwrite(source(at), bytes, static_cast<off_t>(at)).value();
  }
  void read(size_t at, size_t bytes) {
    file_.pread(buffer_->data(), bytes, static_cast<off_t>(at)).value();
  }
  void patch(size_t at, size_t bytes) {
    arck::Buffer buffer = arck::Buffer::alloc(pool_, static_cast<off_t>(at), bytes).value();
    std::memcpy(buffer.data(), source(at), bytes);
    buffer.patch(file_, bytes, static_cast<off_t>(at)).value();
  }
  void create(size_t /*at*/, size_t /*bytes*/) {
    directory_.open(std::to_string(created_++), O_WRONLY | O_CREAT | O_EXCL).value();
  }

  void tidy() {
    while (created_ != 0) directory_.unlink(std::to_string(--created_)).value();
  }
  void check() {
    for (size_t at = 0; at < kFileBytes; at += kLargest) {
      read(at, kLargest);
      if (std::memcmp(buffer_->data(), contents_.data(), kLargest) != 0) {
        throw std::runtime_error("a byte is wrong");
      }
    }
    file_.commit().value();
  }

 private:
  struct alignas(kPageBytes) Buffer : std::array<char, kLargest> {};

  // The file repeats itself after each page, so that a small write's source stays in the cache.
  const char* source(size_t at) const { return contents_.data() + at % kPageBytes; }

  const arck::Pool& pool_;
  const std::string& contents_;
  const std::unique_ptr<Buffer> buffer_ = std::make_unique<Buffer>();
  arck::File directory_;
  arck::File file_;
  size_t created_ = 0;
};

struct Row {
  const char* title;
  void (Side::*call)(size_t at, size_t bytes);
  size_t bytes;
  size_t calls;  // in a turn
};

struct Figures {
  double plain_ns;
  double ratio;  // of the option's time to that
};

Figures measure(const Row& row, std::array<Side, 2>& sides) {
  const std::vector<uint32_t> picks = random_picks(2 * kTurns * row.calls, kFileBytes / row.bytes);
  auto pick = picks.begin();
  std::vector<double> plain;
  std::vector<double> ratios;
  for (size_t turn = 0; turn < kTurns; ++turn) {
    std::array<double, 2> ns{};
    for (const size_t side : {turn % 2, 1 - turn % 2}) {
      const Timing timing = timed(
          row.calls, [&](uint64_t) { (sides[side].*row.call)(*pick++ * row.bytes, row.bytes); });
      ns[side] = static_cast<double>(timing.elapsed_ns) / static_cast<double>(row.calls);
      sides[side].tidy();
    }
    plain.push_back(ns[0]);
    ratios.push_back(ns[1] / ns[0]);
  }
  return {median(plain), median(ratios)};
}

void compare(const std::string& path, const char* title, uint64_t flags,
             const std::vector<Row>& rows) {
  const arck::Pool plain = arck::Pool::attach(path, ARCKFS_NO_PROTECT | ARCKFS_NO_DELEGATE).value();
  const arck::Result<arck::Pool> other = arck::Pool::attach(path, flags);
  if (!other) {
    std::printf("%s is not measured: %s\n\n", title, arck::Pool::attach_error().c_str());
    return;
  }
  std::string contents;
  for (const uint32_t byte : random_picks(kPageBytes, 256)) contents += static_cast<char>(byte);
  while (contents.size() < kLargest) contents += contents;

  std::vector<Figures> products(rows.size(), {1, 1});
  for (const size_t place : {0, 1}) {
    std::array sides{Side(plain, place, contents), Side(other.value(), 1 - place, contents)};
    for (size_t row = 0; row < rows.size(); ++row) {
      const Figures figures = measure(rows[row], sides);
      products[row].plain_ns *= figures.plain_ns;
      products[row].ratio *= figures.ratio;
    }
    for (Side& side : sides) side.check();
  }
  std::printf("%-18s %11s %11s %7s %7s\n", title, "without, ns", "with, ns", "time", "speed");
  for (size_t row = 0; row < rows.size(); ++row) {
    const double ns = std::sqrt(products[row].plain_ns);
    const double ratio = std::sqrt(products[row].ratio);
    std::printf("%-18s %11.0f %11.0f %6.2fx %6.2fx\n", rows[row].title, ns, ns * ratio, ratio,
                1 / ratio);
  }
  std::printf("\n");
}

void run(const std::string& path) {
  const Row page_write{"4 KiB write", &Side::write, 4096, 1000};
  const Row page_read{"4 KiB read", &Side::read, 4096, 1000};
  const Row patch{"4 KiB patch", &Side::patch, 4096, 50};
  compare(path, "Delegation", ARCKFS_DELEGATE | ARCKFS_NO_PROTECT,
          {{"2 MiB write", &Side::write, kLargest, 16},
           {"2 MiB read", &Side::read, kLargest, 16},
           {"256 KiB write", &Side::write, 256 << 10, 64},
           {"256 KiB read", &Side::read, 256 << 10, 64},
           page_write,
           page_read});
  // Small writes come last, since they leave the file in pieces.
  // Without keys this is skipped, where the default would go on unprotected.
  compare(path, "Protection", ARCKFS_PROTECT | ARCKFS_NO_DELEGATE,
          {page_write,
           page_read,
           {"256 B read", &Side::read, 256, 1000},
           {"create and close", &Side::create, 1, 500},
           patch,
           {"256 B write", &Side::write, 256, 1000}});
}

}  // namespace
}  // namespace arckfs_internal

int main() {
  arckfs_internal::with_scratch_pool(arckfs_internal::kPoolBytes, arckfs_internal::run);
}
