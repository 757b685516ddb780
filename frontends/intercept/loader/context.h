// What the loader has for each of the program's threads.
//
// The program has its own libc, or none, and stacks that may be tiny. So a call is served on the
// loader's side: on a stack of the loader's, with the loader's thread state behind %fs. The thread
// finds those through %gs. No code of the program's ever runs while a call is being served, so
// calls do not nest, and one set of saved registers is enough.
#pragma once

#include "frontends/intercept/base/hook.h"
#include "frontends/intercept/loader/layout.h"
#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

// The program's, as at its present call.
struct alignas(64) Registers {
  Frame frame;  // Its number becomes the result.
  long fs;
  long rsp;
  long resume;  // The address after the syscall.
  long flags;
  long r12;
  std::array<long, 5> kept;  // %rbx, %rbp and %r13 to %r15, for a new thread to start with.
  alignas(64) std::array<char, VECTOR_BYTES> vectors;
};

// It lies at the top of its stack.
struct Context {
  Context* self = this;
  long own_fs = 0;
  SignalMask deferred = 0;   // Pending, and blocked until the thread is back in the program.
  SignalMask reblocked = 0;  // Those of them that only a call such as ppoll() had let in.
  int passes = 0;            // Whether the thread leaves by way of the kernel.
  std::atomic<int> busy{0};  // Cleared by the last instruction of a thread that is ending.
  long thread_state = 0;     // What `own_fs` is, unless this is a vfork child's; or zero.
  Context* next_free = nullptr;
  Registers program{};
  stack_t signal_stack{};  // The one that the kernel knows of.
  stack_t programs_signal_stack{nullptr, SS_DISABLE, 0};
  // What arckfs_preload_forked() has to end in a new thread; or else its first signal mask.
  bool was_forked = false;
  bool clears_handlers = false;
  bool is_parents_to_release = false;
  SignalMask first_mask = 0;
  // Set in a child that shares its parent's memory, but not its handlers or its thread state.
  SignalActions* separate_actions = nullptr;
};

inline SignalActions& actions_of(const Context& context) {
  return context.separate_actions != nullptr ? *context.separate_actions : this_process().actions;
}

inline Context& this_context() {
  Context* context = nullptr;
  asm volatile("mov %%gs:0, %0" : "=r"(context));
  return *context;
}

// Room for `separate_actions`.
SignalActions& spare_actions(Context& context);

// One with no thread state; or null if there is no memory. In a Section.
Context* take_context();
// Gives it thread state, unless it has some. False if that cannot be had. In a Section.
bool give_thread_state(Context& context);
// It may be taken again once it is not busy. In a Section.
void release_context(Context& context);
// In the child of a fork, where no other thread will ever cease to be busy.
void forget_ending_threads();

// Makes it the calling thread's, and sets the net. Signals must be blocked, or not yet caught.
void enter_context(Context& context);

// In switch.S.
extern "C" {
// The way in, with %rcx the address after the syscall. Signals are deferred from here on.
void arckfs_loader_enter();
// Within that: a signal between the first two sends the thread to the third.
void arckfs_loader_short_way_checks();
void arckfs_loader_short_way_returns();
void arckfs_loader_usual_way();
// From here on the program's registers are all in its Context or in place.
void arckfs_loader_leaving();
// The program's call has been made, and its result is in %rax.
void arckfs_loader_passed();
void arckfs_loader_left();
// Goes to the program with the Context's registers.
[[noreturn]] void arckfs_loader_start(Context* context);
// Makes a system call unless a signal is deferred. Up to its syscall, one sends it to `refused`.
long arckfs_loader_wait(long number, const long* arguments);
void arckfs_loader_wait_checks();
void arckfs_loader_wait_returns();
void arckfs_loader_wait_refused();
// Makes a clone whose stack pointer is a Context. The child goes to arckfs_loader_child().
long arckfs_loader_clone(long number, const long* arguments);
[[noreturn]] void arckfs_loader_exit(long status);
// The kernel's way into arckfs_loader_signal(), and back.
void arckfs_loader_handler(int signal, siginfo_t* info, void* context);
void arckfs_loader_restorer();
}

}  // namespace arckfs_internal::preload
