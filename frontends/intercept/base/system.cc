// Small services built on bare system calls. They work before libc has been initialised.
#include "frontends/intercept/base/system.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace arckfs_internal::preload {

Identity identify(int descriptor, const char* path) {
  struct stat status {};
  if (kernel(SYS_newfstatat, descriptor, path, &status, AT_EMPTY_PATH) < 0) return {};
  return {status.st_dev, status.st_ino};
}

std::string magic_link(int descriptor) {
  return std::string(kOwnDescriptors) + std::to_string(descriptor);
}

uint64_t random_word() {
  uint64_t word = 0;
  while (kernel(SYS_getrandom, &word, sizeof(word), 0) == -EINTR) continue;
  return word;
}

void complain(std::string_view what, std::string_view why) {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts{part("arckfs: "), part(what), part(": "), part(why), part("\n")};
  kernel(SYS_writev, STDERR_FILENO, parts.data(), parts.size());
}

void give_up(std::string_view what, std::string_view why) {
  complain(what, why);
  for (;;) kernel(SYS_exit_group, 126);
}

}  // namespace arckfs_internal::preload
