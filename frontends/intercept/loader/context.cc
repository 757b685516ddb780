#include "frontends/intercept/loader/context.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/process.h"

// The linker's names for the ends of the loader's own code.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char __executable_start[], __etext[];

namespace arckfs_internal::preload {
namespace {

static_assert(offsetof(Context, own_fs) == CONTEXT_OWN_FS &&
              offsetof(Context, deferred) == CONTEXT_DEFERRED &&
              offsetof(Context, reblocked) == CONTEXT_REBLOCKED &&
              offsetof(Context, passes) == CONTEXT_PASSES &&
              offsetof(Context, busy) == CONTEXT_BUSY &&
              offsetof(Context, program.frame.number) == CONTEXT_NUMBER &&
              offsetof(Context, program.frame.arguments) == CONTEXT_ARGUMENTS &&
              offsetof(Context, program.fs) == CONTEXT_FS &&
              offsetof(Context, program.rsp) == CONTEXT_RSP &&
              offsetof(Context, program.resume) == CONTEXT_RESUME &&
              offsetof(Context, program.flags) == CONTEXT_FLAGS &&
              offsetof(Context, program.r12) == CONTEXT_R12 &&
              offsetof(Context, program.kept) == CONTEXT_KEPT &&
              offsetof(Context, program.vectors) == CONTEXT_VECTORS);

// One mapping, of which few pages are ever touched.
struct ThreadMemory {
  std::array<char, kPageBytes> guard;
  std::array<char, size_t{256} << 10> stack;
  Context context;
  SignalActions actions;
  std::array<char, size_t{64} << 10> signal_stack;
  std::array<char, size_t{32} << 10> thread_state;  // libc puts that at the top of a stack.
};

ThreadMemory& memory_of(Context& context) {
  return *from_word<ThreadMemory*>(to_word(&context) - to_word(offsetof(ThreadMemory, context)));
}

// Under the attach lock, which a fork holds. That also keeps libc's list of threads whole.
constinit Context* free_contexts = nullptr;

// Ends without libc's knowledge, and so leaves its thread state for another thread to use.
void* leave_thread_state(void* argument) {
  Context& context = *static_cast<Context*>(argument);
  context.thread_state = to_word(__builtin_thread_pointer());
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  this_thread.net = Net::kSet;
  kernel(SYS_set_tid_address, &context.busy);
  for (;;) kernel(SYS_exit, 0);
}

}  // namespace

SignalActions& spare_actions(Context& context) { return memory_of(context).actions; }

Context* take_context() {
  {
    const Guard guard(pool.attach_lock());
    for (Context** link = &free_contexts; *link != nullptr; link = &(*link)->next_free) {
      if ((*link)->busy == 0) return std::exchange(*link, (*link)->next_free);
    }
  }
  auto* const memory = static_cast<ThreadMemory*>(map_pages(sizeof(ThreadMemory)));
  if (memory == nullptr) return nullptr;
  kernel(SYS_mprotect, memory, sizeof(memory->guard), PROT_NONE);
  auto* const context = new (&memory->context) Context;
  context->signal_stack = {memory->signal_stack.data(), 0, memory->signal_stack.size()};
  return context;
}

// Only pthread_create() can make thread state, and tell libc that there are threads.
bool give_thread_state(Context& context) {
  constexpr int kSetIdSignal = __SIGRTMIN + 1;  // whose handler the first call replaces
  if (context.thread_state != 0) return true;
  const Guard guard(pool.attach_lock());
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  const bool is_first = libfs::single_threaded();
  Action action{};
  if (is_first) kernel(SYS_rt_sigaction, kSetIdSignal, nullptr, &action, sizeof(action.mask));

  ThreadMemory& memory = memory_of(context);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, memory.thread_state.data(), memory.thread_state.size());
  pthread_t thread{};
  context.busy = 1;
  if (pthread_create(&thread, &attributes, leave_thread_state, &context) != 0) context.busy = 0;
  while (context.busy != 0) kernel(SYS_futex, &context.busy, FUTEX_WAIT, 1, nullptr);

  if (is_first) kernel(SYS_rt_sigaction, kSetIdSignal, &action, nullptr, sizeof(action.mask));
  exchange_signal_mask(mask);
  return context.thread_state != 0;
}

void release_context(Context& context) {
  const Guard guard(pool.attach_lock());
  context.next_free = std::exchange(free_contexts, &context);
}

void forget_ending_threads() {
  for (Context* each = free_contexts; each != nullptr; each = each->next_free) each->busy = 0;
}

void enter_context(Context& context) {
  asm volatile("wrgsbase %0" : : "r"(&context) : "memory");
  kernel(SYS_sigaltstack, &context.signal_stack, nullptr);
  if (kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, __executable_start,
             __etext - __executable_start, &this_thread.outside) < 0) {
    give_up("cannot reach this program's system calls", "syscall user dispatch is forbidden");
  }
}

// Each thread and child enters a Context before the program runs in it, and never loses the net.
void set_net_in_thread() {}
void set_net_in_child(bool /*keeps_handlers*/) { enter_context(this_context()); }
bool lift_net() { return false; }

}  // namespace arckfs_internal::preload
