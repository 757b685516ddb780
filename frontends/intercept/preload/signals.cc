// Makes signal handlers wait for the end of a Section, at no cost while no signal comes.
//
// The kernel is given one handler for every signal that the program catches. Outside a Section it
// calls the program's. Inside, it queues the signal again and returns with it blocked; the Section
// unblocks it as it ends. So the program's handler is always entered by the kernel, with the stack,
// mask and context that it asked for.
//
// Three signals are caught whatever the program asks. Once the pool is attached, SIGBUS may only
// mean that a page has yet to be shown, or that the control file has been truncated. SIGSYS may
// come from the net, and SIGSEGV from a probe. Each would be fatal if it were blocked then, so they
// are never blocked.
#include "frontends/intercept/preload/signals.h"

#include "frontends/intercept/preload/net.h"
#include "frontends/intercept/process/faults.h"
#include "frontends/intercept/process/stops.h"
#include "frontends/intercept/rewrite/hot_sites.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kCancelSignal = __SIGRTMIN;

constexpr unsigned long kResetFlag = SA_RESETHAND;

constinit std::atomic<SignalMask> always_caught{0};
// libc's code to return from a handler. The program's own may be missing, or be caught by the net.
constinit decltype(Action::restorer) libc_restorer = nullptr;

bool is_always_caught(int signal) { return (always_caught & bit_of(signal)) != 0; }

void on_signal(int signal, siginfo_t* info, void* context);

void defer(int signal, siginfo_t* info, ucontext_t* context, bool one_shot) {
  const SignalMask bit = bit_of(signal);
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, &bit, nullptr, sizeof(bit));  // In case of SA_NODEFER.
  context->uc_sigmask.__val[0] |= bit;
  this_thread.deferred |= bit;
  libfs::thread_waits.alert();
  if (one_shot) {
    Action action{};
    kernel(SYS_rt_sigaction, signal, nullptr, &action, sizeof(action.mask));
    action.handler.function = on_signal;
    kernel(SYS_rt_sigaction, signal, &action, nullptr, sizeof(action.mask));
  }
  raise_again(signal, *info);
}

// The kernel has put the default action back, which must be deferred in its turn.
void reset_stop(int signal) {
  const Section section;
  Action action{};
  if (change_action(signal, nullptr, &action) == 0) change_action(signal, &action, nullptr);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (signal == SIGSYS && answer_trap(*info, *static_cast<ucontext_t*>(context))) return;
  if (answer_own_fault(signal, *info, *static_cast<ucontext_t*>(context))) return;
  const SignalHandler handler = this_process().actions[signal].handler;
  const bool stays_caught = is_always_caught(signal);
  const bool one_shot = handler.is_function() && (handler.flags & SA_RESETHAND) != 0;
  if (defers_stop(signal, handler)) {
    if (!this_thread.is_inside()) return stop_process(*info);
    if (is_stop_cancelled()) return;
  }
  if (this_thread.is_inside() && !is_fault(signal, *info)) {
    return defer(signal, info, static_cast<ucontext_t*>(context), one_shot && !stays_caught);
  }
  if (stays_caught && !handler.is_function()) return take_default(signal, handler, *info);
  if (stays_caught && one_shot) this_process().actions[signal].handler.function = nullptr;
  // Another thread has just changed the action, and the kernel knows the new one.
  if (!handler.is_function()) return raise_again(signal, *info);
  if (one_shot && is_stop_signal(signal)) reset_stop(signal);
  ++this_thread.handlers_run;
  if ((handler.flags & SA_RESTART) == 0) ++this_thread.interruptions;
  // A call such as sigsuspend() may have blocked them. A second fault in a handler stays fatal.
  const SignalMask needed = (always_caught & bit_of(SIGBUS) & ~bit_of(signal)) |
                            (this_thread.net == Net::kSet ? bit_of(SIGSYS) : 0);
  if (needed != 0) {
    kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &needed, nullptr, sizeof(needed));
  }
  leave_stub(*static_cast<ucontext_t*>(context));
  // The kernel too passes all three, whatever the handler's type.
  handler.function(signal, info, context);
}

// Installs the handler through libc, which supplies the code that returns from a handler.
void always_catch(int signal) {
  if (is_always_caught(signal)) return;
  Process& process = this_process();
  const Guard guard(process.lock);
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (action.sa_sigaction != on_signal) {
    process.actions[signal].handler = {action.sa_sigaction, static_cast<unsigned>(action.sa_flags)};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
  }
  action.sa_flags &= ~kResetFlag;
  sigaction(signal, &action, nullptr);
  sigaction(signal, nullptr, &action);
  libc_restorer = action.sa_restorer;
  const SignalMask bit = bit_of(signal);
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &bit, nullptr, sizeof(bit));
  always_caught |= bit;
}

}  // namespace

SignalMask never_blocked() { return bit_of(SIGBUS) | always_caught; }

libfs::Signals held_back_signals() {
  return demands_of(this_thread.deferred.load(std::memory_order_relaxed), this_process().actions);
}

long change_action(int signal, const Action* wanted, Action* previous) {
  Process& process = this_process();
  const Guard guard(process.lock);
  const SignalHandler old_handler = process.actions[signal].handler;
  Action action = wanted != nullptr ? *wanted : Action{};
  action.mask &= ~never_blocked();
  if (wanted != nullptr && defers_stop(signal, action.handler)) {
    process.actions[signal].handler = action.handler;
    action = {{on_signal, SA_SIGINFO | SA_RESTART | SA_ONSTACK | kHasRestorer},
              libc_restorer,
              ~never_blocked()};
  } else if (wanted != nullptr && (action.handler.is_function() || is_always_caught(signal))) {
    if (signal == kCancelSignal) cancellation_used = true;
    process.actions[signal].handler = action.handler;
    if (!action.handler.is_function()) action = {{nullptr, SA_RESTART}, nullptr, 0};
    action.handler = {on_signal, action.handler.flags | SA_SIGINFO};
    if (is_always_caught(signal)) {
      action.handler.flags = (action.handler.flags & ~kResetFlag) | kHasRestorer;
      action.restorer = libc_restorer;
    }
  }
  const long result = kernel(SYS_rt_sigaction, signal, wanted != nullptr ? &action : nullptr,
                             previous, sizeof(SignalMask));
  if (result == 0 && previous != nullptr && previous->handler.function == on_signal) {
    previous->handler.function = old_handler.function;
    previous->handler.flags &= ~SA_SIGINFO;
    previous->handler.flags |= old_handler.flags & (SA_SIGINFO | kResetFlag);
    if (!old_handler.is_function()) previous->handler.flags = old_handler.flags;
    if (defers_stop(signal, old_handler)) previous->mask = 0;
  }
  return result;
}

void catch_faults() { always_catch(SIGBUS); }

void catch_probes() {
  always_catch(SIGSEGV);
  catch_faults();
}

void catch_traps() { always_catch(SIGSYS); }

}  // namespace arckfs_internal::preload
