// File contents that can be checked.
//
// Each block starts with its position and the number of the write that made it, so a misplaced,
// lost or stale block shows. Stamping only that much keeps the timed loops about I/O.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "bench/measure.h"

namespace arckfs_internal::bench {

constexpr uint64_t kPage = 4096;

// A buffer of whole blocks, aligned to a page.
class Piece {
 public:
  // Blocks are as small as a workload's calls can afford.
  Piece(const Scale& scale, uint64_t bytes)
      : bytes_(bytes),
        block_(scale.io_bytes <= kPage ? 256 : kPage),
        data_(static_cast<uint8_t*>(std::aligned_alloc(kPage, (bytes + kPage - 1) & -kPage))) {
    expect(bytes != 0 && bytes % block_ == 0, "sizes are multiples of 256, or above 4096 of that");
    expect(data_ != nullptr, "out of memory");
    for (uint64_t i = 0; i < bytes; ++i) data()[i] = i + 1;
  }
  explicit Piece(const Scale& scale) : Piece(scale, scale.io_bytes) {}

  uint8_t* data() const { return data_.get(); }
  uint64_t size() const { return bytes_; }

  // Makes this what write number `version` puts at `offset`.
  void stamp(uint64_t offset, uint64_t version) {
    for (uint64_t at = 0; at < bytes_; at += block_) {
      const Stamp stamp{static_cast<uint32_t>((offset + at) / 256), static_cast<uint32_t>(version)};
      std::memcpy(data() + at, &stamp, sizeof stamp);
    }
  }

  // Looks at the first block and the last, which is cheap enough to do while the clock runs.
  void check(uint64_t offset, uint64_t version) const {
    for (const uint64_t at : {uint64_t{0}, bytes_ - block_}) {
      Stamp stamp;
      std::memcpy(&stamp, data() + at, sizeof stamp);
      expect(stamp.position == (offset + at) / 256 && stamp.version == version,
             "a read did not return what was written");
    }
  }

 private:
  struct Stamp {
    uint32_t position;
    uint32_t version;
  };
  struct Free {
    void operator()(uint8_t* data) const { std::free(data); }
  };

  uint64_t bytes_;
  uint64_t block_;
  std::unique_ptr<uint8_t, Free> data_;
};

// An open file that moves whole pieces.
class OpenFile {
 public:
  explicit OpenFile(const char* path, int flags = O_RDWR | O_CREAT)
      : fd_(must(open(path, flags, 0600), "open")) {}
  OpenFile(OpenFile&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~OpenFile() {
    if (fd_ >= 0) must(close(fd_), "close");
  }

  int fd() const { return fd_; }
  uint64_t size() const { return must(lseek(fd_, 0, SEEK_END), "lseek"); }

  void read(Piece& piece, uint64_t offset) const {
    whole(piece, pread(fd_, piece.data(), piece.size(), static_cast<off_t>(offset)), "pread");
  }
  void write(const Piece& piece, uint64_t offset) const {
    whole(piece, pwrite(fd_, piece.data(), piece.size(), static_cast<off_t>(offset)), "pwrite");
  }
  void append(const Piece& piece) const {
    whole(piece, ::write(fd_, piece.data(), piece.size()), "write");
  }

 private:
  static void whole(const Piece& piece, ssize_t bytes, const char* call) {
    if (static_cast<uint64_t>(must(bytes, call)) != piece.size()) errx(1, "short %s", call);
  }

  int fd_;
};

// Which write each stretch of `io_bytes` in a file should hold. It starts as write 0.
class Contents {
 public:
  explicit Contents(const Scale& scale) : scale_(scale) {
    expect(scale.io_bytes != 0 && scale.file_bytes % stride() == 0 &&
               stride() % scale.io_bytes == 0 && scale.file_bytes / scale.io_bytes >= 2,
           "the file must be whole pages, and two or more whole calls");
    versions_.resize(scale.file_bytes / scale.io_bytes);
  }

  uint64_t pieces() const { return versions_.size(); }
  void note(uint64_t piece, uint64_t version) { versions_[piece] = version; }

  // `count` pieces at random, of those that are writer `which`'s: every `writers`th.
  std::vector<uint32_t> picks(uint64_t count, uint64_t which, uint64_t writers) const {
    expect(pieces() >= writers, "the file is too small for so many writers");
    std::vector<uint32_t> picks = random_picks(count, pieces() / writers, which);
    for (uint32_t& pick : picks) pick = pick * writers + which;
    return picks;
  }

  // Appends the first contents, a page at a time.
  Timing fill(auto& file, bool latency = false) const {
    return timed_in_threads({.latency = latency}, scale_.file_bytes / kPage, [&](uint64_t) {
      return [&file, page = Piece(scale_, kPage)](uint64_t i) mutable {
        page.stamp(i * kPage, 0);
        file.append(page);
      };
    });
  }

  void check_every_byte(const auto& file) const {
    expect(file.size() == scale_.file_bytes, "the file has the wrong size");
    Piece found(scale_, stride());
    Piece expected(scale_);
    for (uint64_t piece = 0; piece < pieces(); ++piece) {
      const uint64_t offset = piece * scale_.io_bytes;
      if (offset % stride() == 0) file.read(found, offset);
      expected.stamp(offset, versions_[piece]);
      expect(std::memcmp(found.data() + offset % stride(), expected.data(), expected.size()) == 0,
             "the file does not hold what was written");
    }
  }

 private:
  uint64_t stride() const { return std::max(scale_.io_bytes, kPage); }

  const Scale scale_;
  std::vector<uint32_t> versions_;
};

}  // namespace arckfs_internal::bench
