// Workloads on many empty files in one directory, five directories deep.
//
// Paths are relative, so that every file system walks the same five directories wherever it is
// mounted.
#include "bench/names.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "bench/measure.h"

namespace arckfs_internal {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

constexpr const char* kDirectory = "one/two/three/four/five/";

Paths numbered(const char* stem, uint64_t count) {
  Paths paths(count);
  for (uint64_t i = 0; i < count; ++i) paths[i] = kDirectory + (stem + std::to_string(i));
  return paths;
}

Timing create_all(const Paths& paths) {
  fs::create_directories(kDirectory);
  return timed(paths.size(), [&](uint64_t i) {
    must(close(must(open(paths[i].c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600), "create")), "close");
  });
}

Paths created_files(const Scale& scale) {
  Paths paths = numbered("file-", scale.names);
  create_all(paths);
  return paths;
}

ino_t inode_of(const std::string& path) {
  struct stat found;
  must(stat(path.c_str(), &found), "stat");
  expect(S_ISREG(found.st_mode) && found.st_size == 0, "stat did not find an empty file");
  return found.st_ino;
}

std::vector<ino_t> inodes_of(const Paths& paths) {
  std::vector<ino_t> inodes(paths.size());
  std::transform(paths.begin(), paths.end(), inodes.begin(), inode_of);
  return inodes;
}

void check_listing(Paths expected) {
  Paths listed;
  for (const fs::directory_entry& entry : fs::directory_iterator(kDirectory)) {
    listed.push_back(entry.path());
  }
  std::sort(listed.begin(), listed.end());
  std::sort(expected.begin(), expected.end());
  expect(listed == expected, "the directory lists the wrong names");
}

}  // namespace

Timing time_creates(const Scale& scale) {
  const Paths paths = numbered("file-", scale.names);
  const Timing timing = create_all(paths);
  check_listing(paths);
  return timing;
}

Timing time_opens(const Scale& scale) {
  const Paths paths = created_files(scale);
  const std::vector<uint32_t> picks = random_picks(scale.calls, paths.size());
  const auto open_file = [&](uint64_t i) { return must(open(paths[i].c_str(), O_RDONLY), "open"); };
  const Timing timing =
      timed(scale.calls, [&](uint64_t i) { must(close(open_file(picks[i])), "close"); });
  for (uint64_t i = 0; i < paths.size(); ++i) {
    const int fd = open_file(i);
    struct stat opened;
    must(fstat(fd, &opened), "fstat");
    expect(opened.st_ino == inode_of(paths[i]), "open found the wrong file");
    must(close(fd), "close");
  }
  return timing;
}

Timing time_stats(const Scale& scale) {
  const Paths paths = created_files(scale);
  const std::vector<ino_t> inodes = inodes_of(paths);
  const std::vector<uint32_t> picks = random_picks(scale.calls, paths.size());
  return timed(scale.calls, [&](uint64_t i) {
    expect(inode_of(paths[picks[i]]) == inodes[picks[i]], "stat found the wrong file");
  });
}

Timing time_renames(const Scale& scale) {
  const Paths from = created_files(scale);
  const Paths to = numbered("moved-", scale.names);
  const std::vector<ino_t> inodes = inodes_of(from);
  const Timing timing = timed(
      from.size(), [&](uint64_t i) { must(rename(from[i].c_str(), to[i].c_str()), "rename"); });
  check_listing(to);
  expect(inodes_of(to) == inodes, "a new name leads to the wrong file");
  return timing;
}

Timing time_unlinks(const Scale& scale) {
  const Paths paths = created_files(scale);
  const Timing timing =
      timed(paths.size(), [&](uint64_t i) { must(unlink(paths[i].c_str()), "unlink"); });
  check_listing({});
  return timing;
}

}  // namespace arckfs_internal
