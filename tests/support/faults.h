// Accesses that may fault. Each returns the signal that it raised, or zero.
#pragma once

#include <array>
#include <csetjmp>
#include <csignal>
#include <functional>

namespace arckfs_test {

// The handler jumps out, so it runs on the calling thread or not at all.
inline int signal_from(const std::function<void()>& access) {
  static thread_local sigjmp_buf escape;
  struct sigaction action {};
  action.sa_handler = [](int signal) { siglongjmp(escape, signal); };
  action.sa_flags = SA_NODEFER;
  std::array<struct sigaction, 2> before{};
  sigaction(SIGBUS, &action, &before[0]);
  sigaction(SIGSEGV, &action, &before[1]);
  const int raised = sigsetjmp(escape, 0);
  if (raised == 0) access();
  sigaction(SIGBUS, &before[0], nullptr);
  sigaction(SIGSEGV, &before[1], nullptr);
  return raised;
}

inline int try_load(const void* from) {
  return signal_from([from] { static_cast<void>(*static_cast<const volatile char*>(from)); });
}

inline int try_store(void* to) {
  return signal_from([to] { *static_cast<volatile char*>(to) = '!'; });
}

}  // namespace arckfs_test
