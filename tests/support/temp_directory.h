// A directory on tmpfs that leaves nothing behind, even if the test crashes or is killed.
#pragma once

#include <string>

namespace arckfs_test {

// Empty at first, with mode 755. The verifiers of any pools in it are stopped before it is removed.
// The first one in a process must be made before any thread is started.
class TempDirectory {
 public:
  TempDirectory();
  ~TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace arckfs_test
