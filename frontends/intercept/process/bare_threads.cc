#include "frontends/intercept/process/bare_threads.h"

#include <linux/futex.h>

#include <cstring>
#include <new>

#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {
namespace {

struct BareThread {
  alignas(16) std::array<char, size_t{64} << 10> stack;
  // Where its thread pointer points. Compiled code may read a stack protector's canary from here.
  std::array<void*, 16> control_block;
  void (*body)(void*);
  void* argument;
  pid_t id;
  std::atomic<pid_t> running;  // The kernel clears it.
};

// The dynamic linker binds a function at its first call, which must not be on such a thread.
void bind_copying_functions() {
  std::array<char, 2> bytes{};
  const volatile size_t one = 1;
  std::memset(&bytes[0], 0, one);
  std::memcpy(&bytes[1], &bytes[0], one);
  asm volatile("" ::"m"(bytes));
}

void* start_bare(void (*body)(void*), void* argument) {
  if (this_thread.borrower != nullptr || main_process.has_filter) return nullptr;
  void* const memory = map_pages(sizeof(BareThread));
  if (memory == nullptr) return nullptr;
  auto* const thread = new (memory) BareThread;
  thread->control_block[0] = thread->control_block.data();
  thread->body = body;
  thread->argument = argument;
  bind_copying_functions();

  constexpr int kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                         CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  const auto enter = [](void* self) {
    static_cast<BareThread*>(self)->body(static_cast<BareThread*>(self)->argument);
    return 0;
  };
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  thread->id = clone(enter, thread->stack.end(), kFlags, thread, &thread->running,
                     thread->control_block.data(), &thread->running);
  exchange_signal_mask(mask);
  if (thread->id > 0) return thread;
  kernel(SYS_munmap, thread, sizeof(BareThread));
  return nullptr;
}

void join_bare(void* started) {
  auto* const thread = static_cast<BareThread*>(started);
  while (thread->running != 0) kernel(SYS_futex, &thread->running, FUTEX_WAIT, thread->id, nullptr);
  // unshare() counts it for a moment longer. The wait has a limit, since its id may be reused.
  constexpr int kMostPauses = 2000;
  constexpr timespec kPause{0, 50'000};
  const long process = kernel(SYS_getpid);
  for (int i = 0; i < kMostPauses && kernel(SYS_tgkill, process, thread->id, 0) == 0; ++i) {
    kernel(SYS_nanosleep, &kPause, nullptr);
  }
  kernel(SYS_munmap, thread, sizeof(BareThread));
}

}  // namespace

constinit const libfs::Interceptor kBareThreads{start_bare, join_bare, arckfs_preload_kernel};

}  // namespace arckfs_internal::preload
