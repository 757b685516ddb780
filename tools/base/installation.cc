// Finds the other parts of ArckFS from this executable.
#include "tools/base/installation.h"

#include <unistd.h>

#include <filesystem>

namespace arckfs_internal::tools {

namespace fs = std::filesystem;

std::string command_path() { return fs::read_symlink("/proc/self/exe"); }

Result<std::string> find_part(const char* part) {
  const std::string path = (fs::path(command_path()).parent_path() / part).lexically_normal();
  if (access(path.c_str(), R_OK) != 0) return system_failure("incomplete installation: " + path);
  return path;
}

}  // namespace arckfs_internal::tools
