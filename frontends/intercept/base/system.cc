// Small services built on bare system calls. They work before libc has been initialised.
#include "frontends/intercept/base/system.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ld.so's
extern "C" void* __libc_stack_end;

namespace arckfs_internal::preload {
namespace {

// Whether the bytes lie between this frame and the top of its stack. The top of a thread's stack
// holds its control block, and the main thread's is noted by ld.so. A frame that is far from both
// is on a stack that the program made, whose top is unknown.
bool is_in_callers_frames(uintptr_t start, uintptr_t end) {
  constexpr uintptr_t kDeepest = uintptr_t{256} << 10;
  const uintptr_t frame = to_word(__builtin_frame_address(0));
  const auto is_under = [&](uintptr_t top) { return top - frame < kDeepest && end <= top; };
  return frame <= start &&
         (is_under(to_word(__libc_stack_end)) || is_under(to_word(__builtin_thread_pointer())));
}

// Has the kernel OR zero into the word, atomically.
bool kernel_can_store(uintptr_t address) {
  uint32_t unwatched = 0;
  return kernel(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, 0, address & ~uintptr_t{3},
                FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0x7ff)) != -EFAULT;
}

}  // namespace

bool is_writable(const void* start, size_t bytes) {
  if (!plausible(start)) return false;
  const uintptr_t first = to_word(start);
  const uintptr_t last = first + bytes - 1;
  if (bytes == 0 || is_in_callers_frames(first, last + 1)) return true;
  return kernel_can_store(first) &&
         (first / kPageBytes == last / kPageBytes || kernel_can_store(last));
}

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
