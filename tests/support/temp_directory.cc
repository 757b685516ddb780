// Keeps a process's temporary directories under one parent, which a janitor removes at its end.
#include "tests/support/temp_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "controller/rendezvous/stop.h"
#include "tests/support/child.h"
#include "verifier/daemon/log.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kSmallestPoolBytes = 16 << 20;

std::string make_directory(std::string pattern) {
  require(mkdtemp(pattern.data()) != nullptr && chmod(pattern.c_str(), 0755) == 0, pattern);
  return pattern;
}

// Lets the owner into every directory, whatever modes the test left, and lists what may be a pool.
void open_up(const fs::path& top, std::vector<fs::path>& pools) {
  std::error_code ignored;
  for (fs::recursive_directory_iterator at(top, ignored), end; at != end; at.increment(ignored)) {
    const fs::file_status status = at->symlink_status(ignored);
    if (fs::is_directory(status)) {
      fs::permissions(at->path(), fs::perms::owner_all, fs::perm_options::add, ignored);
    } else if (fs::is_regular_file(status) && at->file_size(ignored) >= kSmallestPoolBytes) {
      pools.push_back(at->path());
    }
  }
}

void remove_tree(const fs::path& top) {
  std::vector<fs::path> pools;
  open_up(top, pools);
  for (const fs::path& pool : pools) {
    (void)arckfs_internal::controller::stop_verifier(pool);
    if (auto file = arckfs_internal::hosted::PoolFile::open(pool); file.ok()) {
      arckfs_internal::service::remove_log(arckfs_internal::service::read_log(*file));
    }
  }
  std::error_code ignored;
  fs::remove_all(top, ignored);
}

// The janitor wakes when the last copy of the pipe's writing end closes. It is nobody's child and
// has its own session, so that whatever kills the test spares it.
void start_janitor(const std::string& top) {
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
  const pid_t middle = fork();
  require(middle >= 0, "fork");
  if (middle == 0) {
    if (setsid() < 0 || fork() != 0) _exit(0);
    dup2(ends[0], STDIN_FILENO);
    close_range(STDOUT_FILENO, ~0U, 0);
    char nothing = 0;
    if (read(STDIN_FILENO, &nothing, 1) == 0) remove_tree(top);
    _exit(0);
  }
  close(ends[0]);
  waitpid(middle, nullptr, 0);
}

const std::string& parent_directory() {
  static const std::string parent = [] {
    std::string made = make_directory("/dev/shm/arckfs-test-XXXXXX");
    start_janitor(made);
    return made;
  }();
  return parent;
}

}  // namespace

TempDirectory::TempDirectory() : path_(make_directory(parent_directory() + "/XXXXXX")) {}

TempDirectory::~TempDirectory() { remove_tree(path_); }

}  // namespace arckfs_test
