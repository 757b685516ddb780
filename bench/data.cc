// Workloads on the contents of one large file.
//
// Each 256-byte block starts with its position and the number of the write that made it, so a
// misplaced, lost or stale block shows. Stamping only that much keeps the timed loops about I/O.
#include "bench/data.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "bench/measure.h"

namespace arckfs_internal {
namespace {

struct alignas(64) Block {
  Block() { std::iota(filler.begin(), filler.end(), 1); }
  bool operator==(const Block&) const = default;

  uint32_t position = 0;
  uint32_t version = 0;
  std::array<uint8_t, 248> filler;
};
static_assert(sizeof(Block) == 256);

constexpr size_t kPageBlocks = 4096 / sizeof(Block);
using Page = std::array<Block, kPageBlocks>;

// Makes `blocks` the `index`th piece of their size in the file.
template <size_t kBlocks>
void stamp(std::array<Block, kBlocks>& blocks, uint64_t index, uint32_t version) {
  for (size_t i = 0; i < kBlocks; ++i) {
    blocks[i].position = index * kBlocks + i;
    blocks[i].version = version;
  }
}

class DataFile {
 public:
  explicit DataFile(const Scale& scale)
      : fd_(must(open("data", O_RDWR | O_CREAT | O_EXCL, 0600), "open")),
        versions_(scale.file_bytes / sizeof(Block)) {}
  ~DataFile() { must(close(fd_), "close"); }

  uint64_t pages() const { return versions_.size() / kPageBlocks; }

  Timing fill() const {
    Page page;
    return timed(pages(), [&](uint64_t index) {
      stamp(page, index, 0);
      expect(must(write(fd_, &page, sizeof page), "write") == sizeof page, "short write");
    });
  }

  void read_page(uint64_t index, Page& page) const {
    const ssize_t bytes = must(pread(fd_, &page, sizeof page, index * sizeof page), "pread");
    expect(bytes == sizeof page, "short read");
  }

  template <size_t kBlocks>
  Timing overwrite_at_random(uint64_t calls) {
    const std::vector<uint32_t> picks = random_picks(calls, versions_.size() / kBlocks);
    for (uint64_t i = 0; i < calls; ++i)
      std::fill_n(&versions_[picks[i] * kBlocks], kBlocks, i + 1);
    std::array<Block, kBlocks> piece;
    return timed(calls, [&](uint64_t i) {
      stamp(piece, picks[i], i + 1);
      const off_t offset = picks[i] * sizeof piece;
      expect(must(pwrite(fd_, &piece, sizeof piece, offset), "pwrite") == sizeof piece,
             "short write");
    });
  }

  void check_every_byte() const {
    const uint64_t size = must(lseek(fd_, 0, SEEK_END), "lseek");
    expect(size == pages() * sizeof(Page), "the file has the wrong size");
    Page page;
    Block expected;
    for (uint64_t index = 0; index < pages(); ++index) {
      read_page(index, page);
      for (const Block& block : page) {
        expected.version = versions_[expected.position];
        expect(block == expected, "the file does not hold what was written");
        ++expected.position;
      }
    }
  }

 private:
  const int fd_;
  std::vector<uint32_t> versions_;  // what each block should hold
};

template <size_t kBlocks>
Timing time_writes(const Scale& scale) {
  DataFile file(scale);
  file.fill();
  const Timing timing = file.overwrite_at_random<kBlocks>(scale.calls);
  file.check_every_byte();
  return timing;
}

}  // namespace

Timing time_page_reads(const Scale& scale) {
  const DataFile file(scale);
  file.fill();
  const std::vector<uint32_t> picks = random_picks(scale.calls, file.pages());
  Page page;
  const Timing timing = timed(scale.calls, [&](uint64_t i) {
    file.read_page(picks[i], page);
    const uint32_t first = picks[i] * kPageBlocks;
    expect(page.front().position == first && page.back().position == first + kPageBlocks - 1,
           "a read returned the wrong page");
  });
  file.check_every_byte();
  return timing;
}

Timing time_page_writes(const Scale& scale) { return time_writes<kPageBlocks>(scale); }

Timing time_small_writes(const Scale& scale) { return time_writes<1>(scale); }

Timing time_appends(const Scale& scale) {
  const DataFile file(scale);
  const Timing timing = file.fill();
  file.check_every_byte();
  return timing;
}

}  // namespace arckfs_internal
