// Makes signal handlers wait for the end of a Section, at no cost while no signal comes.
//
// The kernel is given one handler for every signal that the program catches. Outside a Section it
// calls the program's. Inside, it queues the signal again and returns with it blocked; the Section
// unblocks it as it ends. So the program's handler is always entered by the kernel, with the stack,
// mask and context that it asked for.
//
// Once the pool is attached, SIGBUS is caught whatever the program asks. It may only mean that a
// page has yet to be shown, or that the control file has been truncated. A fault with it blocked
// would be fatal, so it is never blocked.
#include "frontends/intercept/process/signals.h"

#include <ucontext.h>

#include "controller/rendezvous/truncation.h"
#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/rewrite/rewrite.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kCancelSignal = __SIGRTMIN;

constexpr unsigned long kResetFlag = SA_RESETHAND;

constinit std::atomic<bool> catching_faults{false};

// Whether an instruction raised the signal. Such a signal cannot be deferred: returning would only
// run the instruction again.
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

bool is_function(const SignalHandler& handler) {
  return to_word(handler.function) != to_word(SIG_DFL) &&
         to_word(handler.function) != to_word(SIG_IGN);
}

// The program's signal stack may be too small for libarckfs. Off that stack, no other signal may
// come. Inside a Section only a buffer of the program's can fault, and its pages have been found.
bool show_page(void* at) {
  if (!libfs::all_regions.meet(libfs::pages_around(at, 1))) return false;
  void* const stack = map_pages(sizeof(SpareStack));
  if (stack == nullptr) return false;
  const SignalMask mask = exchange_signal_mask(kAllSignals);
  const int error = errno;
  Frame frame{0, {}, at};
  const auto answer = [](Frame* fault) -> long {
    if (this_thread.inside) return libfs::answer_fault(fault->slot, libfs::Showing::kKnown) ? 1 : 0;
    const Section section;
    return libfs::answer_fault(fault->slot, libfs::Showing::kAll) ? 1 : 0;
  };
  const long shown =
      arckfs_preload_on_stack(&frame, answer, static_cast<SpareStack*>(stack)->bytes.end());
  errno = error;
  kernel(SYS_munmap, stack, sizeof(SpareStack));
  if (shown == 0) exchange_signal_mask(mask);
  return shown != 0;
}

// Answers a fault in a control file that has been truncated. The answer's calls of libc must go
// straight to the kernel, as in a Section.
bool mend_control(void* at) {
  const bool inside = this_thread.inside.exchange(true);
  const bool mended = hosted::ControlMappings::answer_fault(at);
  this_thread.inside = inside;
  return mended;
}

// What the kernel would have done with a SIGBUS that the program does not catch.
void take_default(const SignalHandler& handler, siginfo_t* info) {
  if (to_word(handler.function) == to_word(SIG_IGN) && !is_fault(SIGBUS, *info)) return;
  const Action fatal{};
  kernel(SYS_rt_sigaction, SIGBUS, &fatal, nullptr, sizeof(fatal.mask));
  kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid), kernel(SYS_gettid), SIGBUS, info);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (signal == SIGBUS && info->si_code == BUS_ADRERR &&
      (show_page(info->si_addr) || mend_control(info->si_addr)))
    return;
  const SignalHandler handler = this_process().handlers[signal];
  if (this_thread.inside.load(std::memory_order_relaxed) && !is_fault(signal, *info)) {
    defer(signal, info, static_cast<ucontext_t*>(context),
          signal != SIGBUS && (handler.flags & SA_RESETHAND) != 0);
    return;
  }
  if (signal == SIGBUS && !is_function(handler)) return take_default(handler, info);
  if (signal == SIGBUS && (handler.flags & SA_RESETHAND) != 0) {
    this_process().handlers[signal].function = nullptr;
  }
  if ((handler.flags & SA_RESTART) == 0) ++this_thread.interruptions;
  // A call such as sigsuspend() may have blocked it.
  if (catching_faults && signal != SIGBUS) {
    kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &kBusError, nullptr, sizeof(kBusError));
  }
  // The kernel too passes all three, whatever the handler's type.
  handler.function(signal, info, context);
}

}  // namespace

long change_action(int signal, const Action* wanted, Action* previous) {
  Process& process = this_process();
  const Guard guard(process.lock);
  const SignalHandler old_handler = process.handlers[signal];
  Action action = wanted != nullptr ? *wanted : Action{};
  action.mask &= ~kBusError;
  if (wanted != nullptr && (is_function(action.handler) || (signal == SIGBUS && catching_faults))) {
    if (signal == kCancelSignal) cancellation_used = true;
    process.handlers[signal] = action.handler;
    action.handler = {on_signal, action.handler.flags | SA_SIGINFO};
    if (signal == SIGBUS) action.handler.flags &= ~kResetFlag;
  }
  const long result = kernel(SYS_rt_sigaction, signal, wanted != nullptr ? &action : nullptr,
                             previous, sizeof(SignalMask));
  if (result == 0 && previous != nullptr && previous->handler.function == on_signal) {
    previous->handler.function = old_handler.function;
    previous->handler.flags &= ~SA_SIGINFO;
    previous->handler.flags |= old_handler.flags & (SA_SIGINFO | kResetFlag);
  }
  return result;
}

// Installs the handler through libc, which supplies the code that returns from a handler.
void catch_faults() {
  if (catching_faults) return;
  Process& process = this_process();
  const Guard guard(process.lock);
  struct sigaction action {};
  sigaction(SIGBUS, nullptr, &action);
  if (action.sa_sigaction != on_signal) {
    process.handlers[SIGBUS] = {action.sa_sigaction, static_cast<unsigned>(action.sa_flags)};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGBUS, &action, nullptr);
  }
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &kBusError, nullptr, sizeof(kBusError));
  catching_faults = true;
}

}  // namespace arckfs_internal::preload
