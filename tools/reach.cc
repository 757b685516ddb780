#include "tools/reach.h"

#include <absl/strings/str_split.h>
#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

namespace arckfs_internal {
namespace {

std::string find_program(const std::string& command) {
  if (command.find('/') != command.npos) return command;
  for (const absl::string_view directory :
       absl::StrSplit(absl::NullSafeStringView(getenv("PATH")), ':')) {
    std::string path = (directory.empty() ? "." : std::string(directory)) + '/' + command;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

bool is_static(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return false;
  }
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr segment{};
  for (int left = header.e_phnum; left > 0; --left) {
    if (!file.read(reinterpret_cast<char*>(&segment), sizeof segment) ||
        segment.p_type == PT_INTERP) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<std::string> why_out_of_reach(const std::string& command) {
  const std::string path = find_program(command);
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  if (((info.st_mode & S_ISUID) != 0 && info.st_uid != getuid()) ||
      ((info.st_mode & S_ISGID) != 0 && info.st_gid != getgid())) {
    return "set-ID";
  }
  if (is_static(path)) return "statically linked";
  return {};
}

}  // namespace arckfs_internal
