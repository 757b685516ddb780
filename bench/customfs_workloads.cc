// One thread's work on a thousand small files. Every way does the same calls in the same order.
#include <arckfs/kvfs.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "bench/customfs.h"
#include "bench/file_set.h"

namespace arckfs_internal {
namespace {

constexpr uint32_t kFiles = 1000;
constexpr size_t kSmall = 512;
constexpr size_t kLarge = 16384;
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

// A file set so many directories deep. At the end it is checked, and removed.
template <typename Calls>
class DeepSet : public FileSet<Calls> {
 public:
  DeepSet(const Calls& calls, int depth, size_t bytes)
      : FileSet<Calls>(calls, made_path(calls, depth), kFiles, bytes), depth_(depth) {}
  ~DeepSet() {
    this->check_every_byte();
    for (uint32_t i = 0; i < kFiles; ++i) this->calls().remove(this->path(i));
    for (int depth = depth_; depth > 0; --depth) {
      this->calls().remove(path_of(depth).c_str(), AT_REMOVEDIR);
    }
  }

 private:
  static std::string path_of(int depth) {
    std::string path;
    for (int level = 0; level < depth; ++level) path += "dir" + std::to_string(level) + '/';
    return path;
  }
  static std::string made_path(const Calls& calls, int depth) {
    for (int level = 1; level <= depth; ++level) calls.mkdir(path_of(level).c_str());
    return path_of(depth);
  }

  const int depth_;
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
    DeepSet files(calls, 0, kSmall);
    return at_random(200000, [&](auto pick) { files.get(pick()); });
  }
};

template <int kFlags>
struct Sets {
  Timing operator()(const auto& calls) const {
    DeepSet files(calls, 0, kSmall);
    return at_random(50000, [&](auto pick) { files.set(pick(), kFlags); });
  }
};

// It leaves out the append to a log, which KVFS cannot make.
template <size_t kBytes>
struct Webproxy {
  Timing operator()(const auto& calls) const {
    DeepSet files(calls, 0, kBytes);
    return at_random(kBytes == kSmall ? 20000 : 5000,
                     [&](auto pick) { webproxy_step(files, pick); });
  }
};

struct Stats {
  Timing operator()(const auto& calls) const {
    const DeepSet files(calls, kDepth, kSmall);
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
    const DeepSet files(calls, kDepth, kSmall);
    return at_random(50000,
                     [&](auto pick) { calls.close(calls.open(files.path(pick()), O_RDONLY)); });
  }
};

template <size_t kBytes>
struct Varmail {
  Timing operator()(const auto& calls) const {
    DeepSet files(calls, kDepth, kBytes);
    return at_random(kBytes == kSmall ? 10000 : 4000,
                     [&](auto pick) { varmail_step(files, pick); });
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
