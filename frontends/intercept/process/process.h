// What the kernel would keep for a process, had it served these calls itself.
//
// A vfork child shares its parent's memory but none of this, so it gets a copy, and runs on the
// parent's suspended thread as its "borrower".
#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "frontends/intercept/base/section.h"
#include "frontends/intercept/process/descriptors.h"
#include "frontends/intercept/process/working_directory.h"

namespace arckfs_internal::preload {

struct Departure;
class Script;

struct SignalHandler {
  [[nodiscard]] bool is_function() const {
    return to_word(function) != to_word(SIG_DFL) && to_word(function) != to_word(SIG_IGN);
  }

  void (*function)(int, siginfo_t*, void*);
  unsigned long flags;
};

// The kernel's struct sigaction.
struct Action {
  SignalHandler handler;
  void (*restorer)();
  SignalMask mask;
};

using SignalActions = std::array<Action, NSIG>;

// posix_spawn() gives its child 32 KiB of stack, which is too little for libarckfs.
struct alignas(16) SpareStack {
  std::array<char, size_t{128} << 10> bytes;
  bool in_use = false;
};

// A thread that is waiting for a file lock. A forked child has its reference, but not the thread.
struct LockSleeper {
  OpenFile* file;
  LockSleeper* next;
};

struct Process {
  Descriptors descriptors;
  WorkingDirectory directory;
  SignalActions actions{};  // As the program set them. The preload keeps only handlers.
  Lock lock;                // For writers of `directory` and `actions`, which are read without it.

  LockSleeper* lock_sleepers = nullptr;  // Under that lock.

  std::atomic<bool> defers_stops{false};  // See stops.h.
  std::atomic<bool> used_record_locks{false};
  std::atomic<bool> has_filter{false};  // By seccomp, which might punish the start of a thread.
  std::atomic<bool> has_strict_filter{false};  // It forbids what the net needs.
  bool shares_memory = false;  // With its parent, whose record locks are not its own.
  // libarckfs keeps the parent's identity in that memory, so such a child's own is kept here.
  bool changed_user = false;
  long parents_mask = -1;  // The parent's umask, if the child changed its own before any attach.
  // It has asked to be traced. A trap by the net would then stop it while its tracer is suspended.
  bool is_traced_from_exec = false;
  SpareStack* stack = nullptr;
  Departure* departure = nullptr;  // Of its exec; left in that memory for the parent to free.
  Script* script = nullptr;        // The same.
};

inline constinit Process main_process;

// Whether the process may have the pipe of a FIFO's twin open. Once it runs, this is never cleared.
inline constinit std::atomic<bool> may_hold_pipes = false;

inline Process& this_process() {
  return this_thread.borrower != nullptr ? *this_thread.borrower : main_process;
}

// A vfork child is under its parent's filter too.
inline bool is_under_strict_filter() {
  return main_process.has_strict_filter.load(std::memory_order_relaxed) ||
         this_process().has_strict_filter.load(std::memory_order_relaxed);
}

// A filter might judge another form of a call differently. So under one, the kernel gets each call
// as the program made it, and none that is newer.
inline bool is_filtered() {
  return main_process.has_filter.load(std::memory_order_relaxed) || this_process().has_filter ||
         is_under_strict_filter();
}

inline Descriptors& descriptors() { return this_process().descriptors; }

}  // namespace arckfs_internal::preload
