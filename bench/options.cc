// The calls that show what protection costs and what delegation gains, with `attach_flags`.
#include <arckfs/zerocopy.hpp>

#include "bench/linked.h"

namespace arckfs_internal::bench {
namespace {

constexpr size_t kLargest = size_t{2} << 20;

// A file in which every page has its shadow. Every write of a byte gives it the same value.
class ShadowedFile {
 public:
  explicit ShadowedFile(const Scale& scale) : scale_(scale) {
    expect(scale.file_bytes != 0 && scale.file_bytes % kLargest == 0,
           "the file must be a multiple of 2 MiB");
    for (const uint32_t byte : random_picks(kPage, 256)) contents_ += static_cast<char>(byte);
    while (contents_.size() < kLargest) contents_ += contents_;
    for (size_t at = 0; at < scale.file_bytes; at += kLargest) write(at, kLargest);
    file_.commit().value();
    // So that every page has its shadow, and both are mapped.
    for (size_t at = 0; at < 2 * scale.file_bytes; at += kLargest)
      write(at % scale.file_bytes, kLargest);
  }

  void write(size_t at, size_t bytes) {
    file_.pwrite(source(at), bytes, static_cast<off_t>(at)).value();
  }
  void read(size_t at, size_t bytes) {
    file_.pread(buffer_.data(), bytes, static_cast<off_t>(at)).value();
  }
  void patch(size_t at, size_t bytes) {
    arck::Buffer buffer =
        arck::Buffer::alloc(attached_.pool, static_cast<off_t>(at), bytes).value();
    std::memcpy(buffer.data(), source(at), bytes);
    buffer.patch(file_, bytes, static_cast<off_t>(at)).value();
  }
  void create(size_t /*at*/, size_t /*bytes*/) {
    attached_.directory.open(std::to_string(created_++), O_WRONLY | O_CREAT | O_EXCL).value();
  }

  // Times batches of `calls` at random offsets, as many as the scale has calls. Reports the time
  // for a call in the median batch as `name`, and returns that batch.
  Timing time(const char* name, void (ShadowedFile::*call)(size_t, size_t), size_t bytes,
              size_t calls) {
    const std::vector<uint32_t> picks =
        random_picks(scale_.calls * calls, scale_.file_bytes / bytes);
    std::vector<uint64_t> batches_ns;
    for (auto pick = picks.begin(); pick != picks.end();) {
      batches_ns.push_back(
          timed(calls, [&](uint64_t) { (this->*call)(*pick++ * bytes, bytes); }).elapsed_ns);
      while (created_ != 0) attached_.directory.unlink(std::to_string(--created_)).value();
    }
    const Timing timing{calls, static_cast<uint64_t>(median(batches_ns))};
    report(name, timing.per_call_ns());
    return timing;
  }

  void check_every_byte() {
    for (size_t at = 0; at < scale_.file_bytes; at += kLargest) {
      read(at, kLargest);
      expect(std::memcmp(buffer_.data(), contents_.data(), kLargest) == 0, "a byte is wrong");
    }
  }

 private:
  // The file repeats itself after each page, so that a small write's source stays in the cache.
  const char* source(size_t at) const { return contents_.data() + at % kPage; }

  const Scale scale_;
  const Attached attached_{scale_.attach_flags};
  const arck::File file_ = attached_.directory.open("file", O_RDWR | O_CREAT).value();
  const Piece buffer_{scale_, kLargest};
  std::string contents_;
  size_t created_ = 0;
};

Timing time_large_calls(const Scale& scale) {
  ShadowedFile file(scale);
  const Timing timing = file.time("write_2m", &ShadowedFile::write, kLargest, 16);
  file.time("read_2m", &ShadowedFile::read, kLargest, 16);
  file.time("write_256k", &ShadowedFile::write, 256 << 10, 64);
  file.time("read_256k", &ShadowedFile::read, 256 << 10, 64);
  file.time("write_4k", &ShadowedFile::write, 4096, 1000);
  file.time("read_4k", &ShadowedFile::read, 4096, 1000);
  file.check_every_byte();
  return timing;
}

// Patches and the smallest writes come last, since they leave the file in pieces.
Timing time_small_calls(const Scale& scale) {
  ShadowedFile file(scale);
  const Timing timing = file.time("write_4k", &ShadowedFile::write, 4096, 1000);
  file.time("read_4k", &ShadowedFile::read, 4096, 1000);
  file.time("read_256", &ShadowedFile::read, 256, 1000);
  file.time("create", &ShadowedFile::create, 1, 500);
  file.time("patch_4k", &ShadowedFile::patch, 4096, 50);
  file.time("write_256", &ShadowedFile::write, 256, 1000);
  file.check_every_byte();
  return timing;
}

const Workloads kOptionWorkloads{{"large_calls", time_large_calls},
                                 {"small_calls", time_small_calls}};

}  // namespace
}  // namespace arckfs_internal::bench
