// Makes signal handlers wait for the end of a Section, at no cost while no signal comes.
//
// The kernel is given one handler for every signal that the program catches. Outside a Section it
// calls the program's. Inside, it queues the signal again and returns with it blocked; the Section
// unblocks it as it ends. So the program's handler is always entered by the kernel, with the stack,
// mask and context that it asked for.
#include <ucontext.h>

#include <mutex>

#include "libfs/preload/call.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kCancelSignal = __SIGRTMIN;

// The kernel's struct sigaction.
struct Action {
  SignalHandler handler;
  void (*restorer)();
  SignalMask mask;
};

// Returning from one of these would only run the instruction again.
bool is_fault(int signal, const siginfo_t& info) {
  return info.si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                              signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
}

void on_signal(int signal, siginfo_t* info, void* context);

void defer(int signal, siginfo_t* info, ucontext_t* context, bool one_shot) {
  const SignalMask bit = SignalMask{1} << (signal - 1);
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, &bit, nullptr, sizeof(bit));  // In case of SA_NODEFER.
  context->uc_sigmask.__val[0] |= bit;
  this_thread.deferred |= bit;
  if (one_shot) {
    Action action{};
    kernel(SYS_rt_sigaction, signal, nullptr, &action, sizeof(action.mask));
    action.handler.function = on_signal;
    kernel(SYS_rt_sigaction, signal, &action, nullptr, sizeof(action.mask));
  }
  kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid), kernel(SYS_gettid), signal, info);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  const SignalHandler handler = this_process().handlers[signal];
  if (this_thread.inside.load(std::memory_order_relaxed) && !is_fault(signal, *info)) {
    defer(signal, info, static_cast<ucontext_t*>(context), (handler.flags & SA_RESETHAND) != 0);
    return;
  }
  if ((handler.flags & SA_RESTART) == 0) ++this_thread.interruptions;
  // The kernel too passes all three, whatever the handler's type.
  handler.function(signal, info, context);
}

long set_action(Call& call) {
  const int signal = call[0];
  const Action* wanted = call[1];
  Action* previous = call[2];
  if (signal <= 0 || signal >= NSIG || call.arguments[3] != sizeof(SignalMask) ||
      (wanted != nullptr && !plausible(wanted))) {
    return kPass;
  }
  const Section section;
  Process& process = this_process();
  const std::lock_guard guard(process.lock);
  const SignalHandler old_handler = process.handlers[signal];
  Action action = wanted != nullptr ? *wanted : Action{};
  const long function = to_word(action.handler.function);
  if (function != to_word(SIG_DFL) && function != to_word(SIG_IGN)) {
    if (signal == kCancelSignal) cancellation_used = true;
    process.handlers[signal] = action.handler;
    action.handler = {on_signal, action.handler.flags | SA_SIGINFO};
  }
  const long result = kernel(SYS_rt_sigaction, signal, wanted != nullptr ? &action : nullptr,
                             previous, sizeof(SignalMask));
  if (result == 0 && previous != nullptr && previous->handler.function == on_signal) {
    previous->handler.function = old_handler.function;
    if ((old_handler.flags & SA_SIGINFO) == 0) previous->handler.flags &= ~SA_SIGINFO;
  }
  return result;
}

constexpr auto kSignalRoutes = std::to_array<Route>({{SYS_rt_sigaction, set_action}});

}  // namespace

Routes signal_routes() { return kSignalRoutes; }

}  // namespace arckfs_internal::preload
