// A system call on its way through the dispatcher, and the handlers that it may be routed to.
//
// A handler runs outside any Section and enters one only once the call is known to concern the
// pool. It returns the call's result, kPass to leave it to the kernel, or kAgain.
#pragma once

#include "frontends/intercept/base/hook.h"
#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

inline constexpr int kNoFollow = AT_SYMLINK_NOFOLLOW;

// The handler changed the call, which must be dispatched afresh.
constexpr long kAgain = kPassFork - 1;

// Under the loader, the program's signal handlers run only once the call has ended. So outside a
// Section, wait_in_kernel() gives this error, having done nothing, if one is waiting; and so do
// to_kernel() and perform() for a call that is_interruptible().
// A handler treats it as it would EINTR, and the program then makes its call again.
constexpr long kRestart = -512;

// The kernel's limit on the links that one path may follow.
constexpr int kMostRounds = 40;

// Converts to whichever type the call gives it.
struct Argument {
  long word;

  template <typename T>
  requires std::is_scalar_v<T>
  operator T() const { return from_word<T>(word); }
};

inline long to_word(Argument argument) { return argument.word; }

// Makes a call that may block, or that must not be made while a signal is held back. The loader
// has its own, which gives kRestart.
inline constinit decltype(&arckfs_preload_kernel) enter_interruptibly = arckfs_preload_kernel;

constexpr bool is_interruptible(long number) {
  switch (number) {
    case SYS_execve:
    case SYS_execveat:
    case SYS_futex:
    case SYS_open:
    case SYS_openat:
    case SYS_openat2:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_read:
    case SYS_readv:
    case SYS_rt_sigprocmask:
    case SYS_write:
    case SYS_writev:
      return true;
    default:
      return false;
  }
}

struct Call {
  long number = 0;
  Arguments arguments{};
  void* slot = nullptr;
  // Paths that left the pool, as rewritten; the dispatcher frees them. No call has over two.
  std::array<char*, 2> detours{};
  // The report has counted it, or should not, because it was the host's.
  mutable bool reported = false;
  // For an exec, its path before any detour, and the script that has led to it.
  const char* first_path = nullptr;
  const Script* script = nullptr;

  Argument operator[](size_t index) const { return {arguments[index]}; }
  // For arguments that are ints, whose registers may hold anything in the upper half.
  [[nodiscard]] int integer(size_t index) const { return static_cast<int>(arguments[index]); }

  // Turns this into an equivalent call. If that is passed on unchanged, the kernel gets the first.
  template <typename... Words>
  long become(long new_number, Words... words) {
    number = new_number;
    arguments = {to_word(words)...};
    return kAgain;
  }

  // Makes the call now, for a handler that has more to do afterwards.
  [[nodiscard]] long to_kernel() const {
    reported = true;
    return (is_interruptible(number) ? enter_interruptibly : arckfs_preload_kernel)(
        number, arguments.data());
  }
};

// As to_kernel(), for a call that may block, and without marking it as reported. Outside a Section
// a handler waits in no other way, and calls no function of libc's that makes a system call.
long wait_in_kernel(const Call& call);

using Handler = long (*)(Call&);

struct Route {
  long number;
  Handler handler;
};

// Each file in calls/ declares its routes as `ROUTES kName = std::to_array<Route>({...})`. The
// linker joins them into one array, so the dispatcher names no handler. No number may appear twice.
#define ROUTES alignas(Route) [[gnu::used, gnu::section("arckfs_routes")]] constexpr auto

// Routes all of those calls to one handler.
template <typename... Numbers>
constexpr auto routes_to(Handler handler, Numbers... numbers) {
  return std::array{Route{numbers, handler}...};
}

// Fills the dispatcher's table, and returns the calls that it must see.
CallSet install_routes();

// Makes a call as the program would: on the pool or on the host. Not inside a Section.
long perform(Call call);
template <typename... Words>
long perform(long number, Words... words) {
  return perform(Call{number, {to_word(words)...}});
}

// For a call on a descriptor that has been closed. Returns kPass, so that the kernel names the
// first of the call's faults, or else -EBADF. In a Section.
long leave_closed(int descriptor);

// Runs `serve(FileRef&)` in a Section if `descriptor` is the pool's.
template <typename Serve>
long on_descriptor(int descriptor, Serve serve) {
  const Descriptors& table = descriptors();
  if (!table.claims(descriptor)) return kPass;
  const Section section;
  FileRef file = table.get(descriptor);
  return file ? serve(file) : leave_closed(descriptor);
}

inline bool is_path_only(const FileRef& file) {
  return (arckfs_get_flags(file.get()) & O_PATH) != 0;
}

// The same, for calls that an O_PATH descriptor does not allow and libarckfs does not check.
template <typename Serve>
long on_open_descriptor(int descriptor, Serve serve) {
  return on_descriptor(
      descriptor, [&](FileRef& file) -> long { return is_path_only(file) ? -EBADF : serve(file); });
}

// A handler for calls that make a host descriptor, which should get the lowest free number.
long pass_without_spares(Call& call);

}  // namespace arckfs_internal::preload
