// Steers programs away from io_uring, whose requests never pass through the dispatcher.
//
// liburing makes its system calls inline, so its functions that set up a ring are replaced by name.
// A seccomp filter would catch every caller, but needs no_new_privs, which disables set-ID
// programs.
#include <dlfcn.h>

#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

bool refuse_ring() { return settings != nullptr && settings->given(kIoUringVariable) != "1"; }

long set_up_ring(Call& call) { return refuse_ring() ? -ENOSYS : pass_without_spares(call); }

// A library that dlopen() loaded has a scope of its own, which RTLD_NEXT does not search.
void* find_in_liburing(const char* name, const void* caller) {
  void* function = dlsym(RTLD_NEXT, name);
  Dl_info object{};
  if (function != nullptr || dladdr(caller, &object) == 0) return function;
  for (const char* library : {"liburing.so.2", "liburing.so.1", object.dli_fname}) {
    void* const scope = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (scope == nullptr) continue;
    function = dlsym(scope, name);
    dlclose(scope);
    if (function != nullptr) break;
  }
  return function;
}

template <typename... Parameters>
int call_liburing(const char* name, const void* caller, Parameters... arguments) {
  void* const function = refuse_ring() ? nullptr : find_in_liburing(name, caller);
  if (function != nullptr) return reinterpret_cast<int (*)(Parameters...)>(function)(arguments...);
  errno = ENOSYS;  // Before version 2.2, its io_uring_setup() reported errors here.
  return -ENOSYS;
}

ROUTES kAsyncIoRoutes = std::to_array<Route>({{SYS_io_uring_setup, set_up_ring}});

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int io_uring_setup(unsigned entries, void* parameters) {
  return call_liburing(__func__, __builtin_return_address(0), entries, parameters);
}

int io_uring_queue_init(unsigned entries, void* ring, unsigned flags) {
  return call_liburing(__func__, __builtin_return_address(0), entries, ring, flags);
}

int io_uring_queue_init_params(unsigned entries, void* ring, void* parameters) {
  return call_liburing(__func__, __builtin_return_address(0), entries, ring, parameters);
}

int io_uring_queue_init_mem(unsigned entries, void* ring, void* parameters, void* memory,
                            size_t bytes) {
  return call_liburing(__func__, __builtin_return_address(0), entries, ring, parameters, memory,
                       bytes);
}

// Programs ask this whether the kernel has io_uring. Null says that it has not.
void* io_uring_get_probe() {
  void* const function =
      refuse_ring() ? nullptr : find_in_liburing(__func__, __builtin_return_address(0));
  return function != nullptr ? reinterpret_cast<void* (*)()>(function)() : nullptr;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace arckfs_internal::preload
