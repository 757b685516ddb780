// Peek and patch, and pread and pwrite with a reused buffer, on blocks of `io_bytes`.
//
// A pass takes every block of a file once, in a shuffled order. The first pass is not counted, and
// the time is that of the median of `calls` more. Every result is checked.
#include <absl/strings/escaping.h>

#include <arckfs/zerocopy.hpp>

#include "bench/linked.h"
#include "bench/zerocopy_work.h"

namespace arckfs_internal::bench {
namespace {

constexpr size_t kLargestBlock = size_t{4} << 20;

// The program's reused buffers.
alignas(kPage) char incoming[kLargestBlock];
alignas(kPage) char outgoing[kLargestBlock];

// The first word that a pass puts at `offset`.
uint64_t word_at(size_t offset, uint64_t pass) { return (pass << 40) + offset / sizeof(uint64_t); }

uint64_t sum_at(size_t offset, size_t bytes, uint64_t pass) {
  const uint64_t words = bytes / sizeof(uint64_t);
  return words * word_at(offset, pass) + words * (words - 1) / 2;
}

// Written in order, and verified.
arck::File make_file(const Attached& attached, const char* name, size_t bytes) {
  arck::File file = attached.directory.open(name, O_RDWR | O_CREAT | O_EXCL).value();
  for (size_t offset = 0; offset < bytes; offset += kLargestBlock) {
    fill(incoming, kLargestBlock, word_at(offset, 0));
    file.write(incoming, kLargestBlock).value();
  }
  file.commit().value();
  return file;
}

std::string_view read_block(const arck::File& file, size_t bytes, size_t offset) {
  return {incoming, file.pread(incoming, bytes, offset).value()};
}

size_t count_blocks(const Scale& scale) {
  expect(scale.io_bytes >= kPage && kLargestBlock % scale.io_bytes == 0 &&
             scale.io_bytes <= scale.file_bytes,
         "a block is a power of two from 4 KiB to 4 MiB, and no larger than the file");
  return scale.file_bytes / scale.io_bytes;
}

// Makes the passes, with work(block, pass). Pass 0 made the file, and the last is `calls` + 1.
Timing in_passes(const Scale& scale, const std::function<void(size_t, uint64_t)>& work) {
  std::vector<uint64_t> passes_ns;
  for (uint64_t pass = 1; pass <= scale.calls + 1; ++pass) {
    const std::vector<uint32_t> order = shuffled(count_blocks(scale), pass);
    const Timing timing = timed(order.size(), [&](uint64_t i) { work(order[i], pass); });
    if (pass > 1) passes_ns.push_back(timing.elapsed_ns);
  }
  return {count_blocks(scale), static_cast<uint64_t>(median(passes_ns))};
}

template <bool kZeroCopy>
Timing time_scans(const Scale& scale) {
  const size_t bytes = scale.io_bytes;
  const Attached attached;
  const arck::File file = make_file(attached, "file", scale.file_bytes);
  return in_passes(scale, [&](size_t block, uint64_t) {
    const auto consume = [&](std::string_view data) {
      expect(scan(data.data(), data.size()) == sum_at(block * bytes, bytes, 0), "a read is wrong");
    };
    consume(kZeroCopy ? arck::Snapshot::peek(file, block * bytes, bytes)->text()
                      : read_block(file, bytes, block * bytes));
  });
}

template <bool kZeroCopy, auto kFill = fill, auto kPatch = &arck::Buffer::patch>
Timing time_fills(const Scale& scale) {
  const size_t bytes = scale.io_bytes;
  const Attached attached;
  const arck::File file = make_file(attached, "file", scale.file_bytes);
  const Timing timing = in_passes(scale, [&](size_t block, uint64_t pass) {
    if constexpr (kZeroCopy) {
      arck::Buffer buffer = arck::Buffer::alloc(attached.pool, block * bytes, bytes).value();
      kFill(buffer.data(), bytes, word_at(block * bytes, pass));
      (buffer.*kPatch)(file, bytes, block * bytes).value();
    } else {
      kFill(incoming, bytes, word_at(block * bytes, pass));
      file.pwrite(incoming, bytes, block * bytes).value();
    }
  });
  file.commit().value();
  for (size_t offset = 0; offset < timing.calls * bytes; offset += bytes) {
    fill(outgoing, bytes, word_at(offset, scale.calls + 1));
    expect(read_block(file, bytes, offset) == std::string_view(outgoing, bytes),
           "a write is wrong");
  }
  return timing;
}

// The block is base64 text. What it decodes to starts a page, as it would in a file of its own.
template <bool kZeroCopy>
Timing time_decoding(const Scale& scale) {
  const size_t bytes = scale.io_bytes;
  const size_t data_bytes = bytes / 4 * 3;
  const size_t stride = (data_bytes + kPage - 1) & -kPage;
  const size_t blocks = count_blocks(scale);
  const auto data_of = [&](size_t block) {
    fill(outgoing, data_bytes, word_at(block * stride, 1));
    return std::string_view(outgoing, data_bytes);
  };
  const Attached attached;
  const arck::File source = make_file(attached, "source", 0);
  for (size_t block = 0; block < blocks; ++block) {
    source.write(absl::Base64Escape({data_of(block).data(), data_bytes}).data(), bytes).value();
  }
  source.commit().value();

  const arck::File file = make_file(attached, "file", blocks * stride);
  const Timing timing = in_passes(scale, [&](size_t block, uint64_t) {
    if constexpr (kZeroCopy) {
      const arck::Snapshot text = arck::Snapshot::peek(source, block * bytes, bytes).value();
      arck::Buffer data = arck::Buffer::alloc(attached.pool, block * stride, data_bytes).value();
      expect(decode(data.data(), text.data(), bytes), "bad base64");
      data.patch(file, data_bytes, block * stride).value();
    } else {
      expect(decode(outgoing, read_block(source, bytes, block * bytes).data(), bytes),
             "bad base64");
      file.pwrite(outgoing, data_bytes, block * stride).value();
    }
  });
  file.commit().value();
  for (size_t block = 0; block < blocks; ++block) {
    expect(read_block(file, data_bytes, block * stride) == data_of(block), "a decoding is wrong");
  }
  return timing;
}

const Workloads kZeroCopyWorkloads{
    {"scan_pread", time_scans<false>},
    {"scan_peek", time_scans<true>},
    {"fill_pwrite", time_fills<false>},
    {"fill_patch", time_fills<true>},
    {"fill_streamed", time_fills<true, fill_streaming, &arck::Buffer::patch_streamed>},
    {"decode_copying", time_decoding<false>},
    {"decode_in_place", time_decoding<true>}};

}  // namespace
}  // namespace arckfs_internal::bench
