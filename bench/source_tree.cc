// Makes a tree that looks like a program's sources, the same in every run, for bench/everyday.sh.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>

#include "bench/measure.h"

namespace arckfs_internal::bench {
namespace {

constexpr uint64_t kNamesPerDirectory = 12;
constexpr uint64_t kNamesPerNote = 16;  // for grep to find
constexpr std::array kSourceWords{"buffer", "const",  "count", "error", "for",    "if",
                                  "index",  "length", "lock",  "node",  "return", "size_t",
                                  "static", "struct", "table", "void"};
constexpr std::array kSourceEndings{".c", ".h", ".cc", ".py"};

// From 256 B to 32 KiB, with as many files in each power of two: 3 KiB is the median, 7 the mean.
std::string source_text(std::mt19937_64& random) {
  const uint64_t least = uint64_t{256} << (random() % 7);
  const uint64_t bytes = least + random() % least;
  std::string text;
  while (text.size() < bytes) {
    uint64_t bits = random();
    text.append(2 * (bits % 4), ' ');
    for (int word = 0; word < 5; ++word) {
      bits >>= 4;
      text.append(kSourceWords[bits % kSourceWords.size()]).push_back(' ');
    }
    text.append(std::to_string(bits % 1000)).append(";\n");
  }
  return text;
}

// `names` files and directories under tree/, each in a directory picked at random.
Timing source_tree(const Scale& scale) {
  std::mt19937_64 random(scale.names);
  std::vector<std::string> directories{"tree"};
  must(mkdir("tree", 0755), "mkdir");
  return timed(scale.names, [&](uint64_t number) {
    std::string path = directories[random() % directories.size()] + '/';
    path += kSourceWords[random() % kSourceWords.size()] + ('_' + std::to_string(number));
    if (number % kNamesPerDirectory == kNamesPerDirectory - 1) {
      must(mkdir(path.c_str(), 0755), "mkdir");
      directories.push_back(path);
      return;
    }
    path += kSourceEndings[random() % kSourceEndings.size()];
    const std::string text = source_text(random) + (number % kNamesPerNote == 0 ? "// TODO\n" : "");
    const int file = must(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644), "create");
    expect(must(write(file, text.data(), text.size()), "write") == std::ssize(text), "short write");
    must(close(file), "close");
  });
}

const Workloads kSourceTree{{"source_tree", source_tree}};

}  // namespace
}  // namespace arckfs_internal::bench
