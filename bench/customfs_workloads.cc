// One thread's work on a thousand small files. Every way does the same calls in the same order.
#include <arckfs/kvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "bench/customfs.h"
#include "bench/measure.h"

namespace arckfs_internal {
namespace {

constexpr uint32_t kFiles = 1000;
constexpr size_t kSmall = 512;
constexpr size_t kLarge = 16384;
constexpr size_t kRoom = 2 * kLarge;
constexpr int kDepth = 20;

template <typename T>
T check(T result, const char* call) {
  if (result < 0) errx(1, "%s: %s", call, std::strerror(static_cast<int>(-result)));
  return result;
}

struct LibraryCalls {
  arckfs_file* open(const char* path, int flags) const {
    arckfs_file* file = nullptr;
    check(arckfs_open(directory, path, flags, 0666, &file), "open");
    return file;
  }
  static void close(arckfs_file* file) { check(arckfs_close(file), "close"); }
  static void fsync(arckfs_file* file) { check(arckfs_fsync(file), "fsync"); }
  static size_t read(arckfs_file* file, char* to) {
    return check(arckfs_read(file, to, kRoom), "read");
  }
  static void write(arckfs_file* file, std::string_view data) {
    check(arckfs_write(file, data.data(), data.size()), "write");
  }
  void stat(const char* path, struct stat* out) const {
    check(arckfs_stat(directory, path, out, 0), "stat");
  }
  void mkdir(const char* path) const { check(arckfs_mkdir(directory, path, 0777), "mkdir"); }
  void remove(const char* path, int flags = 0) const {
    check(arckfs_unlink(directory, path, flags), "unlink");
  }

  arckfs_file* directory;
};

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
  static void remove(const char* path, int flags = 0) {
    must(unlinkat(AT_FDCWD, path, flags), "unlink");
  }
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

struct WithKvfs : LibraryCalls {
  size_t get(const char* key, char* to) const {
    return check(arckfs_kv_get(kv, key, to, kRoom), "get");
  }
  void set(const char* key, std::string_view data, int /*flags*/) const {
    check(arckfs_kv_set(kv, key, data.data(), data.size()), "set");
  }
  void remove(const char* key, int /*flags*/ = 0) const {
    check(arckfs_kv_remove(kv, key), "remove");
  }

  arckfs_kv* kv;
};

// The files, and what each should hold: a stretch of one random text.
template <typename Calls>
class FileSet {
 public:
  FileSet(const Calls& calls, int depth, size_t bytes) : calls_(calls), bytes_(bytes) {
    std::ranges::copy(random_picks(text_.size(), 256), text_.begin());
    std::string path;
    for (int level = 0; level < depth; ++level) {
      calls.mkdir(directories_.emplace_back(path += "dir" + std::to_string(level) + '/').c_str());
    }
    for (uint32_t i = 0; i < kFiles; ++i) {
      files_[i].path = path + "file-" + std::to_string(i);
      set(i);
    }
  }
  FileSet(const FileSet&) = delete;
  ~FileSet() {
    for (uint32_t i = 0; i < kFiles; ++i) {
      get(i);
      expect(std::string_view(buffer_.data(), files_[i].data.size()) == files_[i].data,
             "wrong bytes");
      calls_.remove(path(i));
    }
    for (; !directories_.empty(); directories_.pop_back()) {
      calls_.remove(directories_.back().c_str(), AT_REMOVEDIR);
    }
  }

  const char* path(uint32_t i) const { return files_[i].path.c_str(); }
  char* buffer() { return buffer_.data(); }

  // New contents for a file, which the caller writes.
  std::string_view renew(uint32_t i) {
    return files_[i].data = {&text_[++serial_ * 64 % kLarge], bytes_};
  }
  // As much again, for a file that has just been renewed.
  std::string_view extend(uint32_t i) {
    files_[i].data = {files_[i].data.data(), 2 * bytes_};
    return files_[i].data.substr(bytes_);
  }

  void set(uint32_t i, int flags = 0) { calls_.set(path(i), renew(i), flags); }
  void get(uint32_t i) { saw(i, calls_.get(path(i), buffer())); }
  // Cheap enough to do while the clock runs.
  void saw(uint32_t i, size_t bytes) const {
    expect(bytes == files_[i].data.size() &&
               std::memcmp(buffer_.data(), files_[i].data.data(), 8) == 0,
           "a read gave the wrong contents");
  }

 private:
  struct File {
    std::string path;
    std::string_view data;
  };

  const Calls& calls_;
  const size_t bytes_;
  std::vector<std::string> directories_;
  std::vector<File> files_{kFiles};
  alignas(64) std::array<char, kLarge + kRoom> text_;
  alignas(64) std::array<char, kRoom> buffer_;
  uint64_t serial_ = 0;
};

// Times step(pick), where pick() gives a file at random. A tenth as many come first, untimed.
template <typename Step>
Timing at_random(uint64_t steps, Step step) {
  const std::vector<uint32_t> picks = random_picks(1 << 16, kFiles);
  uint16_t next = 0;
  const auto one = [&](uint64_t) { step([&] { return picks[next++]; }); };
  timed(steps / 10, one);
  return timed(steps, one);
}

struct Gets {
  Timing operator()(const auto& calls) const {
    FileSet files(calls, 0, kSmall);
    return at_random(200000, [&](auto pick) { files.get(pick()); });
  }
};

template <int kFlags>
struct Sets {
  Timing operator()(const auto& calls) const {
    FileSet files(calls, 0, kSmall);
    return at_random(50000, [&](auto pick) { files.set(pick(), kFlags); });
  }
};

// Filebench's loop: remove a file, make it again, and read five. It leaves out the append to a log.
template <size_t kBytes>
struct Webproxy {
  Timing operator()(const auto& calls) const {
    FileSet files(calls, 0, kBytes);
    return at_random(kBytes == kSmall ? 20000 : 5000, [&](auto pick) {
      const uint32_t replaced = pick();
      calls.remove(files.path(replaced));
      files.set(replaced);
      for (int i = 0; i < 5; ++i) files.get(pick());
    });
  }
};

struct Stats {
  Timing operator()(const auto& calls) const {
    const FileSet files(calls, kDepth, kSmall);
    std::vector<ino_t> inodes;
    struct stat found {};
    for (uint32_t i = 0; i < kFiles; ++i) {
      calls.stat(files.path(i), &found);
      inodes.push_back(found.st_ino);
    }
    return at_random(50000, [&](auto pick) {
      const uint32_t i = pick();
      calls.stat(files.path(i), &found);
      expect(found.st_ino == inodes[i] && found.st_size == kSmall, "stat found the wrong file");
    });
  }
};

struct Opens {
  Timing operator()(const auto& calls) const {
    const FileSet files(calls, kDepth, kSmall);
    return at_random(50000,
                     [&](auto pick) { calls.close(calls.open(files.path(pick()), O_RDONLY)); });
  }
};

// Filebench's loop: remove a file; make it, write and sync; read it, append and sync; read another.
template <size_t kBytes>
struct Varmail {
  Timing operator()(const auto& calls) const {
    FileSet files(calls, kDepth, kBytes);
    return at_random(kBytes == kSmall ? 10000 : 4000, [&](auto pick) {
      const uint32_t i = pick();
      calls.remove(files.path(i));
      auto file = calls.open(files.path(i), O_WRONLY | O_CREAT | O_EXCL);
      calls.write(file, files.renew(i));
      calls.fsync(file);
      calls.close(file);

      file = calls.open(files.path(i), O_RDWR | O_APPEND);
      files.saw(i, calls.read(file, files.buffer()));
      calls.write(file, files.extend(i));
      calls.fsync(file);
      calls.close(file);
      files.get(pick());
    });
  }
};

template <typename Work>
constexpr CustomWorkload for_kvfs(const char* title) {
  return {title, false, [](Way way, arckfs_file* directory) {
            if (way == Way::kFiles) return Work()(WithDescriptors<LibraryCalls>{{directory}});
            WithKvfs calls{{directory}, nullptr};
            check(arckfs_kv_open(directory, &calls.kv), "opening the store");
            const Timing timing = Work()(calls);
            arckfs_kv_close(calls.kv);
            return timing;
          }};
}

template <typename Work>
constexpr CustomWorkload for_fpfs(const char* title) {
  return {title, true, [](Way way, arckfs_file* directory) {
            return way == Way::kLibc ? Work()(WithDescriptors<LibcCalls>{})
                                     : Work()(WithDescriptors<LibraryCalls>{{directory}});
          }};
}

}  // namespace

std::span<const CustomWorkload> custom_workloads() {
  static constexpr CustomWorkload kAll[] = {
      for_kvfs<Gets>("get, 512 B"),
      for_kvfs<Sets<0>>("set, 512 B, against overwriting"),
      for_kvfs<Sets<O_TRUNC>>("set, 512 B, against O_TRUNC"),
      for_kvfs<Webproxy<kSmall>>("Webproxy, 512 B"),
      for_kvfs<Webproxy<kLarge>>("Webproxy, 16 KiB"),
      for_fpfs<Stats>("stat"),
      for_fpfs<Opens>("open and close"),
      for_fpfs<Varmail<kSmall>>("Varmail, 512 B"),
      for_fpfs<Varmail<kLarge>>("Varmail, 16 KiB"),
  };
  return kAll;
}

}  // namespace arckfs_internal
