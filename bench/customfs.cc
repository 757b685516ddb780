// The workloads that compare KVFS and FPFS with the default LibFS; $ARCKFS_LIBFS chooses FPFS.
// Each is one thread's `calls` steps on a thousand files of `io_bytes`.
// Every way does the same calls in the same order.
#include <arckfs/kvfs.h>

#include <cstring>
#include <string>

#include "bench/file_set.h"
#include "bench/linked.h"

namespace arckfs_internal::bench {
namespace {

constexpr uint32_t kFiles = 1000;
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
  void remove(const char* path) const { check(arckfs_unlink(directory, path, 0), "unlink"); }

  arckfs_file* directory;
};

struct WithKvfs : LibraryCalls {
  size_t get(const char* key, char* to) const {
    return check(arckfs_kv_get(kv, key, to, kRoom), "get");
  }
  void set(const char* key, std::string_view data, int /*flags*/) const {
    check(arckfs_kv_set(kv, key, data.data(), data.size()), "set");
  }
  void remove(const char* key) const { check(arckfs_kv_remove(kv, key), "remove"); }

  arckfs_kv* kv;
};

// Times step(files, pick) on files so many directories deep, where pick() gives one at random.
// A tenth as many steps come first, untimed.
Timing at_random(const Scale& scale, const auto& calls, int depth, auto step) {
  std::string directory;
  for (int level = 0; level < depth; ++level) {
    directory += "dir" + std::to_string(level) + '/';
    calls.mkdir(directory.c_str());
  }
  FileSet files(calls, directory, kFiles, scale.io_bytes);
  const std::vector<uint32_t> picks = random_picks(1 << 16, kFiles);
  uint16_t next = 0;
  const auto one = [&](uint64_t) { step(files, [&] { return picks[next++]; }); };
  timed(scale.calls / 10, one);
  const Timing timing = timed(scale.calls, one);
  files.check_every_byte();
  return timing;
}

// With no directories, and through KVFS if the scale says so.
Timing on_flat_files(const Scale& scale, auto step) {
  const Attached attached;
  WithKvfs calls{{attached.directory.get()}, nullptr};
  if (!scale.kvfs) return at_random(scale, WithDescriptors<LibraryCalls>{calls}, 0, step);
  check(arckfs_kv_open(calls.directory, &calls.kv), "opening the store");
  const Timing timing = at_random(scale, calls, 0, step);
  arckfs_kv_close(calls.kv);
  return timing;
}

// Through libc if the scale says so.
Timing on_deep_files(const Scale& scale, auto step) {
  if (scale.libc) return at_random(scale, WithDescriptors<LibcCalls>{}, kDepth, step);
  const Attached attached;
  return at_random(scale, WithDescriptors<LibraryCalls>{{attached.directory.get()}}, kDepth, step);
}

Timing time_flat_gets(const Scale& scale) {
  return on_flat_files(scale, [](auto& files, auto pick) { files.get(pick()); });
}

template <int kFlags>
Timing time_flat_sets(const Scale& scale) {
  return on_flat_files(scale, [](auto& files, auto pick) { files.set(pick(), kFlags); });
}

// It leaves out the append to a log, which KVFS cannot make.
Timing time_flat_webproxy(const Scale& scale) {
  return on_flat_files(scale, [](auto& files, auto pick) { webproxy_step(files, pick); });
}

Timing time_deep_stats(const Scale& scale) {
  std::vector<ino_t> inodes;  // the first untimed step learns them
  struct stat found {};
  return on_deep_files(
      scale, [&, size = static_cast<off_t>(scale.io_bytes)](auto& files, auto pick) {
        while (inodes.size() < kFiles) {
          files.calls().stat(files.path(inodes.size()), &found);
          inodes.push_back(found.st_ino);
        }
        const uint32_t i = pick();
        files.calls().stat(files.path(i), &found);
        expect(found.st_ino == inodes[i] && found.st_size == size, "stat found the wrong file");
      });
}

Timing time_deep_opens(const Scale& scale) {
  return on_deep_files(scale, [](auto& files, auto pick) {
    files.calls().close(files.calls().open(files.path(pick()), O_RDONLY));
  });
}

Timing time_deep_varmail(const Scale& scale) {
  return on_deep_files(scale, [](auto& files, auto pick) { varmail_step(files, pick); });
}

const Workloads kCustomWorkloads{{"flat_get", time_flat_gets},
                                 {"flat_set", time_flat_sets<0>},
                                 {"flat_replace", time_flat_sets<O_TRUNC>},
                                 {"flat_webproxy", time_flat_webproxy},
                                 {"deep_stat", time_deep_stats},
                                 {"deep_open", time_deep_opens},
                                 {"deep_varmail", time_deep_varmail}};

}  // namespace
}  // namespace arckfs_internal::bench
