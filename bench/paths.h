// Numbered files, five directories deep.
//
// Paths are relative unless asked otherwise, so that every file system walks the same five
// directories wherever it is mounted.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "bench/measure.h"

namespace arckfs_internal::bench {

// Spells a path in place, since a table of them would put cache misses in the timing.
class Paths {
 public:
  // Makes the directory, if need be.
  Paths(const Scale& scale, const std::string& fifth, const std::string& stem = "file-")
      : directory_((scale.absolute ? std::filesystem::current_path().string() + '/' : "") +
                   "one/two/three/four/" + fifth + '/'),
        path_(directory_ + stem + "00000000") {
    std::filesystem::create_directories(directory_);
  }

  const std::string& directory() const { return directory_; }

  // Valid until the next call.
  const char* operator[](uint32_t number) {
    char* digit = path_.data() + path_.size();
    for (int i = 0; i < 8; ++i, number >>= 4) *--digit = "0123456789abcdef"[number & 15];
    return path_.c_str();
  }

 private:
  std::string directory_;
  std::string path_;
};

inline void create_empty(const char* path) {
  must(close(must(open(path, O_WRONLY | O_CREAT | O_EXCL, 0600), "create")), "close");
}

// Checks that these are all the files under the working directory.
inline void check_listing(const Scale& scale, std::vector<std::string> expected) {
  namespace fs = std::filesystem;
  std::vector<std::string> listed;
  const fs::path top = scale.absolute ? fs::current_path() / "one" : "one";
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top)) {
    if (!entry.is_directory()) listed.push_back(entry.path());
  }
  std::ranges::sort(listed);
  std::ranges::sort(expected);
  expect(listed == expected, "the directory lists the wrong names");
}

}  // namespace arckfs_internal::bench
