#include "tests/preload/like_tmpfs/values.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <array>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr std::string_view kFilling = "abcdefghijklmnop";

// Adds what is waiting at `reader` to the outcome.
void report_unread(Scene& scene, int reader) {
  scene.report([reader] {
    std::string unread(size_t{1} << 17, '\0');
    fcntl(reader, F_SETFL, O_NONBLOCK);
    unread.resize(std::max<ssize_t>(read(reader, unread.data(), unread.size()), 0));
    close(reader);
    return "(unread " + printable(unread) + ")";
  });
}

}  // namespace

Values each_bit(int count, long base) {
  Values values{base};
  for (int bit = 0; bit < count; ++bit) values.emplace_back(base | 1L << bit);
  return values;
}

Values each_number(long first, long last) {
  Values values{first};
  while (first != last) values.emplace_back(++first);
  return values;
}

Value opened(const char* label, const char* path, int flags) {
  return {label, [=](Scene& scene) {
            const int descriptor = open(path, flags, 0644);
            if (path == std::string("f")) lseek(descriptor, 2, SEEK_SET);
            return scene.watch(descriptor);
          }};
}

Value read_only() { return opened("read-only", "f", O_RDONLY); }
Value read_write() { return opened("read-write", "f", O_RDWR); }
Value directory() { return opened("directory", "d", O_RDONLY); }
Value other_file() { return opened("other", "g", O_RDWR); }
Value closed() { return {"closed", &Scene::closed_descriptor}; }

Values descriptors() {
  const Value removed_file{"removed", [](Scene& scene) {
                             const int file = create("removed", "removed");
                             require(unlink("removed") == 0, "unlink");
                             return scene.watch(file);
                           }};
  const Value removed_directory{"removed-directory", [](Scene& scene) {
                                  require(mkdir("removed", 0755) == 0, "mkdir");
                                  const int directory = open("removed", O_RDONLY);
                                  require(rmdir("removed") == 0, "rmdir");
                                  return scene.watch(directory);
                                }};
  return {read_only(),
          read_write(),
          opened("write-only", "f", O_WRONLY),
          opened("appending", "f", O_RDWR | O_APPEND),
          opened("no-access", "f", O_ACCMODE),
          opened("path", "f", O_PATH),
          opened("link-path", "l", O_PATH | O_NOFOLLOW),
          opened("directory-path", "d", O_PATH),
          opened("unnamed", "e", O_TMPFILE | O_RDWR),
          directory(),
          removed_file,
          removed_directory,
          closed()};
}

Value host_file() {
  return {"host-file", [](Scene& scene) {
            const int file = memfd_create("host", 0);
            require(pwrite(file, "host", 4, 0) == 4, "pwrite");
            return scene.watch(file);
          }};
}

Value pipe_to_read(const char* label, const char* contents, int flags, bool widowed) {
  return {label, [=](Scene& scene) {
            std::array<int, 2> ends{};
            require(pipe2(ends.data(), flags) == 0, "pipe");
            put(ends[1], contents);
            widowed ? close(ends[1]) : scene.watch(ends[1]);
            report_unread(scene, ends[0]);
            return ends[0];
          }};
}

Value pipe_to_write(const char* label, bool full, int flags) {
  return {label, [=](Scene& scene) {
            std::array<int, 2> ends{};
            require(pipe2(ends.data(), flags) == 0, "pipe");
            if (full) put(ends[1], std::string(fcntl(ends[1], F_SETPIPE_SZ, 4096), 'x'));
            report_unread(scene, ends[0]);
            return scene.watch(ends[1]);
          }};
}

Value host_socket() {
  return {"socket", [](Scene& scene) {
            std::array<int, 2> ends{};
            require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "pair");
            report_unread(scene, ends[0]);
            return scene.watch(ends[1]);
          }};
}

Values some_paths() { return {"f", "d", "l", "lost", "new", ""}; }

Values paths() {
  static const std::string long_name(256, 'n');
  static const std::string long_path = "d" + std::string(4095, '/');
  return some_paths() + Values{"e",
                               "f/",
                               "f/x",
                               "d/",
                               "d/.",
                               "d/..",
                               "l/",
                               "ld",
                               "ld/",
                               "lost/",
                               "loop",
                               "new/",
                               "new/x",
                               "secret",
                               "shut",
                               "shut/x",
                               "socket",
                               "../theirs",
                               "../their/none/x",
                               long_name.c_str(),
                               long_path.c_str()};
}

Value bytes(const std::string& label, const std::string& contents) {
  return {label, [=](Scene& scene) {
            const long start = scene.memory(contents);
            scene.report([start, count = contents.size()] {
              return "[" + printable({reinterpret_cast<const char*>(start), count}) + "]";
            });
            return start;
          }};
}

Value buffer() { return bytes("buffer", std::string(kFilling)); }

Value scratch() {
  return {"scratch", [](Scene& scene) { return scene.memory(""); }};
}

Value described(const char* label, std::string (*describe)(const void*)) {
  return {label, [=](Scene& scene) {
            const long start = scene.memory("");
            scene.report([=] { return "[" + describe(reinterpret_cast<void*>(start)) + "]"; });
            return start;
          }};
}

Value vector_of_three(size_t middle) {
  return {"vector-" + Value::label_of(static_cast<long>(middle)), [=](Scene& scene) {
            char* const start = reinterpret_cast<char*>(buffer().make(scene));
            const std::array<iovec, 3> parts{{{start, 3}, {start + 4, middle}, {start + 12, 2}}};
            return scene.memory({reinterpret_cast<const char*>(&parts), sizeof parts});
          }};
}

}  // namespace arckfs_test
