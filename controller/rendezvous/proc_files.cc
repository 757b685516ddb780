// System calls are made through syscall(), which is no cancellation point and which fakeroot leaves
// alone.
#include "controller/rendezvous/proc_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace arckfs_internal::controller {
namespace {

// Zero unless the text starts with a number.
uint32_t leading_number(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// A process's numbers, from the namespace of /proc down to its own, each after a tab.
std::string numbers_of(const std::string& directory) {
  const std::string status = read_and_close(open_to_read((directory + "/status").c_str()));
  return std::string(status_field(status, "NSpid"));
}

}  // namespace

long open_to_read(const char* path) { return syscall(SYS_open, path, O_RDONLY | O_CLOEXEC); }

std::string read_and_close(long file) {
  std::string text;
  std::array<char, 1024> part;
  long bytes = -1;
  while (file >= 0 && (bytes = syscall(SYS_read, file, part.data(), part.size())) > 0) {
    text.append(part.data(), bytes);
  }
  if (file >= 0) syscall(SYS_close, file);
  return bytes == 0 ? text : "";
}

std::vector<uint32_t> numbered_entries(const char* directory) {
  std::vector<uint32_t> numbers;
  const long file = open_to_read(directory);
  alignas(dirent64) std::array<char, 1024> part;
  for (long bytes = 0; (bytes = syscall(SYS_getdents64, file, part.data(), part.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&part[at]);
      if (const uint32_t number = leading_number(entry->d_name)) numbers.push_back(number);
      at += entry->d_reclen;
    }
  }
  if (file >= 0) syscall(SYS_close, file);
  return numbers;
}

std::string_view status_field(std::string_view status, std::string_view name) {
  const std::string label = std::string("\n").append(name).append(":");
  const size_t at = status.find(label);
  if (at == status.npos) return {};
  status.remove_prefix(at + label.size());
  return status.substr(0, status.find('\n'));
}

// The link reads as "pid:[4026531836]". To follow it, the kernel would have to make an inode.
uint32_t namespace_inode(const char* path) {
  std::array<char, 32> text{};
  syscall(SYS_readlinkat, AT_FDCWD, path, text.data(), text.size() - 1);
  const char* const bracket = std::strchr(text.data(), '[');
  return bracket != nullptr ? std::strtoul(bracket + 1, nullptr, 10) : 0;
}

uint32_t find_pid(uint32_t space, uint32_t pid) {
  // An outer namespace's /proc has other numbers.
  if (numbers_of("/proc/self").rfind('\t') != 0) return 0;
  const std::string last = '\t' + std::to_string(pid);
  for (const uint32_t candidate : numbered_entries("/proc")) {
    const std::string directory = "/proc/" + std::to_string(candidate);
    if (namespace_inode((directory + "/ns/pid").c_str()) == space &&
        numbers_of(directory).ends_with(last)) {
      return candidate;
    }
  }
  return 0;
}

}  // namespace arckfs_internal::controller
