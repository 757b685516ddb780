// Times peek and patch against pread and pwrite with a reused buffer, from 4 KiB to 4 MiB.
//
// A turn is one pass over a file that is larger than the caches, block by block in a shuffled
// order. The ways of doing a job take turns one after another, and each has a first turn that is
// not counted. Every result is checked. It needs 1.5 GiB in /dev/shm, and the memory is emulated.
#include <absl/strings/escaping.h>

#include <arckfs/zerocopy.hpp>
#include <chrono>
#include <functional>
#include <numeric>
#include <random>

#include "bench/measure.h"
#include "bench/scratch_pool.h"
#include "bench/zerocopy_work.h"
#include "corestate/views/pool.h"

namespace arckfs_internal {
namespace {

constexpr uint64_t kPoolBytes = uint64_t{3} << 29;
constexpr size_t kFileBytes = size_t{128} << 20;
constexpr size_t kLargestBlock = size_t{4} << 20;
constexpr size_t kTurns = 9;

// One way of doing a job on a block. It is given the block's number and the turn's.
using Way = std::function<void(size_t block, uint64_t turn)>;

// Prints a row: each way's median time for a block, and for all but the first the median and range
// of its speed against the first in the same turn.
void compare(size_t bytes, const std::vector<Way>& ways) {
  std::vector<size_t> order(kFileBytes / bytes);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<double>> times(ways.size());
  std::mt19937_64 random;
  for (uint64_t turn = 0; turn <= kTurns; ++turn) {
    for (size_t i = 0; i < ways.size(); ++i) {
      const size_t way = (i + turn) % ways.size();
      std::ranges::shuffle(order, random);
      const auto start = std::chrono::steady_clock::now();
      for (const size_t block : order) ways[way](block, turn);
      const std::chrono::duration<double, std::micro> took =
          std::chrono::steady_clock::now() - start;
      if (turn != 0) times[way].push_back(took.count() / static_cast<double>(order.size()));
    }
  }
  std::printf("%5zu KiB %10.2f", bytes >> 10, median(times[0]));
  for (size_t way = 1; way < ways.size(); ++way) {
    std::vector<double> speeds(kTurns);
    std::ranges::transform(times[0], times[way], speeds.begin(), std::divides());
    std::printf(" %10.2f %5.2fx (%.2f-%.2f)", median(times[way]), median(speeds),
                std::ranges::min(speeds), std::ranges::max(speeds));
  }
  std::printf("\n");
}

// The first word that a turn puts at `offset`.
uint64_t word_at(size_t offset, uint64_t turn) { return (turn << 40) + offset / sizeof(uint64_t); }

uint64_t sum_at(size_t offset, size_t bytes, uint64_t turn) {
  const uint64_t words = bytes / sizeof(uint64_t);
  return words * word_at(offset, turn) + words * (words - 1) / 2;
}

class Bench {
 public:
  explicit Bench(const std::string& path)
      : pool_(arck::Pool::attach(path).value()), root_(pool_.root().value()) {}

  void run() {
    sweep("Read and scan", "pread       peek", &Bench::reading);
    sweep("Fill and write", "pwrite      patch                     streamed", &Bench::writing);
    sweep("Read, decode base64 and write", "copying  zero-copy", &Bench::decoding);
    expect(pool_.status()->rollbacks == 0, "something was rolled back");
  }

 private:
  struct alignas(kPageBytes) Memory {
    std::array<char, kLargestBlock> in;
    std::array<char, kLargestBlock> out;
  };

  void sweep(const char* job, const char* columns, void (Bench::*row)(size_t)) {
    const std::string_view first(columns, std::strcspn(columns, " "));
    std::printf("\n%s; microseconds for a block\n%*s%s\n", job, static_cast<int>(20 - first.size()),
                "", columns);
    for (size_t bytes = kPageBytes; bytes <= kLargestBlock; bytes *= 4) {
      (this->*row)(bytes);
      for (; files_ > 0; --files_) root_.unlink(std::to_string(files_)).value();
      // So that each row starts with all the free space in one piece.
      root_.commit().value();
      pool_.statvfs().value();
    }
  }

  // Written in order, and verified.
  arck::File make_file(size_t bytes) {
    arck::File file = root_.open(std::to_string(++files_), O_RDWR | O_CREAT | O_EXCL).value();
    for (size_t offset = 0; offset < bytes; offset += kLargestBlock) {
      fill(in_, kLargestBlock, word_at(offset, 0));
      file.write(in_, kLargestBlock).value();
    }
    file.commit().value();
    return file;
  }

  static std::string_view read(const arck::File& file, char* to, size_t bytes, size_t offset) {
    return {to, file.pread(to, bytes, offset).value()};
  }

  void reading(size_t bytes) {
    const arck::File file = make_file(kFileBytes);
    const auto consume = [&](std::string_view data, size_t block) {
      expect(scan(data.data(), data.size()) == sum_at(block * bytes, bytes, 0), "a read is wrong");
    };
    compare(bytes,
            {[&](size_t block, uint64_t) { consume(read(file, in_, bytes, block * bytes), block); },
             [&](size_t block, uint64_t) {
               consume(arck::Snapshot::peek(file, block * bytes, bytes)->text(), block);
             }});
  }

  void writing(size_t bytes) {
    const std::array files{make_file(kFileBytes), make_file(kFileBytes), make_file(kFileBytes)};
    const auto copying = [&](size_t block, uint64_t turn) {
      fill(in_, bytes, word_at(block * bytes, turn));
      files[0].pwrite(in_, bytes, block * bytes).value();
    };
    const auto patching = [&](const arck::File& file, auto store, auto patch) {
      return [&, store, patch](size_t block, uint64_t turn) {
        arck::Buffer buffer = arck::Buffer::alloc(pool_, block * bytes, bytes).value();
        store(buffer.data(), bytes, word_at(block * bytes, turn));
        (buffer.*patch)(file, bytes, block * bytes).value();
      };
    };
    compare(bytes, {copying, patching(files[1], fill, &arck::Buffer::patch),
                    patching(files[2], fill_streaming, &arck::Buffer::patch_streamed)});
    for (const arck::File& file : files) {
      file.commit().value();
      for (size_t offset = 0; offset < kFileBytes; offset += kLargestBlock) {
        fill(out_, kLargestBlock, word_at(offset, kTurns));
        expect(read(file, in_, kLargestBlock, offset) == std::string_view(out_, kLargestBlock),
               "a write is wrong");
      }
    }
  }

  // The block is the text. What it decodes to starts a page, as it would in a file of its own.
  void decoding(size_t bytes) {
    const size_t data_bytes = bytes / 4 * 3;
    const size_t stride = divide_up(data_bytes, kPageBytes) * kPageBytes;
    const size_t blocks = kFileBytes / bytes;
    const auto data_of = [&](size_t block) {
      fill(out_, data_bytes, word_at(block * stride, 1));
      return std::string_view(out_, data_bytes);
    };
    const arck::File source = make_file(0);
    for (size_t block = 0; block < blocks; ++block) {
      source.write(absl::Base64Escape({data_of(block).data(), data_bytes}).data(), bytes).value();
    }
    source.commit().value();

    const std::array files{make_file(blocks * stride), make_file(blocks * stride)};
    const auto copying = [&](size_t block, uint64_t) {
      expect(decode(out_, read(source, in_, bytes, block * bytes).data(), bytes), "bad base64");
      files[0].pwrite(out_, data_bytes, block * stride).value();
    };
    const auto in_place = [&](size_t block, uint64_t) {
      const arck::Snapshot text = arck::Snapshot::peek(source, block * bytes, bytes).value();
      arck::Buffer data = arck::Buffer::alloc(pool_, block * stride, data_bytes).value();
      expect(decode(data.data(), text.data(), bytes), "bad base64");
      data.patch(files[1], data_bytes, block * stride).value();
    };
    compare(bytes, {copying, in_place});
    for (const arck::File& file : files) {
      file.commit().value();
      for (size_t block = 0; block < blocks; ++block) {
        expect(read(file, in_, data_bytes, block * stride) == data_of(block),
               "a decoding is wrong");
      }
    }
  }

  const arck::Pool pool_;
  const arck::File root_;
  const std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  char* const in_ = memory_->in.data();
  char* const out_ = memory_->out.data();
  int files_ = 0;
};

void run(const std::string& path) { Bench(path).run(); }

}  // namespace
}  // namespace arckfs_internal

int main() {
  arckfs_internal::with_scratch_pool(arckfs_internal::kPoolBytes, arckfs_internal::run);
}
