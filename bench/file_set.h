// Small files with known contents, and Filebench's loops over them, by any set of calls.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "bench/measure.h"

namespace arckfs_internal::bench {

// What a read asks for, and so the most that a file may hold.
constexpr size_t kRoom = 256 << 10;

struct LibcCalls {
  static int open(const char* path, int flags) { return must(::open(path, flags, 0666), "open"); }
  static void close(int file) { must(::close(file), "close"); }
  static void fsync(int file) { must(::fsync(file), "fsync"); }
  static size_t read(int file, char* to) { return must(::read(file, to, kRoom), "read"); }
  static void write(int file, std::string_view data) {
    must(::write(file, data.data(), data.size()), "write");
  }
  static void stat(const char* path, struct stat* out) { must(::stat(path, out), "stat"); }
  static void mkdir(const char* path) { must(::mkdir(path, 0777), "mkdir"); }
  static void remove(const char* path) { must(unlinkat(AT_FDCWD, path, 0), "unlink"); }
};

template <typename Calls>
struct WithDescriptors : Calls {
  size_t get(const char* path, char* to) const {
    const auto file = this->open(path, O_RDONLY);
    const size_t bytes = this->read(file, to);
    this->close(file);
    return bytes;
  }
  void set(const char* path, std::string_view data, int flags) const {
    const auto file = this->open(path, O_WRONLY | O_CREAT | flags);
    this->write(file, data);
    this->close(file);
  }
};

// The files, and what each should hold: a stretch of one random text.
template <typename Calls>
class FileSet {
 public:
  FileSet(const Calls& calls, const std::string& prefix, uint32_t count, size_t bytes)
      : calls_(calls), bytes_(bytes), files_(count) {
    expect(bytes >= 8 && 2 * bytes <= kRoom, "files are from 8 bytes to 128 KiB");
    std::ranges::copy(random_picks(text_.size(), 256), text_.begin());
    for (uint32_t i = 0; i < count; ++i) {
      files_[i].path = prefix + "file-" + std::to_string(i);
      set(i);
    }
  }
  FileSet(const FileSet&) = delete;

  const Calls& calls() const { return calls_; }
  const char* path(uint32_t i) const { return files_[i].path.c_str(); }
  size_t size(uint32_t i) const { return files_[i].data.size(); }
  size_t new_size() const { return bytes_; }
  char* buffer() { return buffer_.data(); }

  // New contents for a file, which the caller writes.
  std::string_view renew(uint32_t i) {
    return files_[i].data = {&text_[++serial_ * 64 % kStarts], bytes_};
  }
  // Up to as much again, for a file that has just been renewed.
  std::string_view extend(uint32_t i, size_t more) {
    files_[i].data = {files_[i].data.data(), bytes_ + more};
    return files_[i].data.substr(bytes_);
  }

  void set(uint32_t i, int flags = 0) { calls_.set(path(i), renew(i), flags); }
  void get(uint32_t i) { saw(i, calls_.get(path(i), buffer())); }
  // Cheap enough to do while the clock runs.
  void saw(uint32_t i, size_t bytes) const {
    expect(bytes == size(i) && std::memcmp(buffer_.data(), files_[i].data.data(), 8) == 0,
           "a read gave the wrong contents");
  }

  void check_every_byte() {
    for (uint32_t i = 0; i < files_.size(); ++i) {
      get(i);
      expect(std::string_view(buffer_.data(), size(i)) == files_[i].data, "wrong bytes");
    }
  }

 private:
  static constexpr size_t kStarts = 16384;  // how far into the text a file may begin

  struct File {
    std::string path;
    std::string_view data;
  };

  const Calls& calls_;
  const size_t bytes_;
  std::vector<File> files_;
  alignas(64) std::array<char, kStarts + kRoom> text_;
  alignas(64) std::array<char, kRoom> buffer_;
  uint64_t serial_ = 0;
};

// In these, pick() gives a file at random.

// Removes a file, makes it again, and reads five.
void webproxy_step(auto& files, auto pick) {
  const uint32_t replaced = pick();
  files.calls().remove(files.path(replaced));
  files.set(replaced);
  for (int i = 0; i < 5; ++i) files.get(pick());
}

// Removes a file; makes it, writes and syncs; reads it, appends and syncs; and reads another.
void varmail_step(auto& files, auto pick) {
  const auto& calls = files.calls();
  const uint32_t i = pick();
  calls.remove(files.path(i));
  auto file = calls.open(files.path(i), O_WRONLY | O_CREAT | O_EXCL);
  calls.write(file, files.renew(i));
  calls.fsync(file);
  calls.close(file);

  file = calls.open(files.path(i), O_RDWR | O_APPEND);
  files.saw(i, calls.read(file, files.buffer()));
  calls.write(file, files.extend(i, files.new_size()));
  calls.fsync(file);
  calls.close(file);
  files.get(pick());
}

}  // namespace arckfs_internal::bench
