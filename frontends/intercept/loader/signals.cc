// The handler runs on the loader's signal stack, with every signal blocked, and always returns.
//
// If the thread was on the loader's side, the signal is queued again and stays blocked until the
// thread leaves; any wait there ends with kRestart. Otherwise the handler returns into the
// program's.
#include "frontends/intercept/loader/signals.h"

#include <linux/audit.h>

#include <algorithm>

#include "frontends/intercept/loader/debugger.h"
#include "frontends/intercept/loader/signal_frame.h"
#include "frontends/intercept/process/faults.h"
#include "frontends/intercept/process/net.h"
#include "frontends/intercept/process/stops.h"
#include "frontends/intercept/rewrite/hot_sites.h"

namespace arckfs_internal::preload {
namespace {

constexpr long kSyscallBytes = 2;
constexpr SignalMask kAlwaysCaught = bit_of(SIGBUS) | bit_of(SIGSEGV) | bit_of(SIGSYS);
// In the order of a call's arguments.
constexpr std::array kArgumentRegisters{REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};

bool lies_between(long address, void (*first)(), void (*end)()) {
  return address >= to_word(first) && address < to_word(end);
}

// On the way in, and early on the way out, the thread has the program's %fs. It is then in
// arckfs_loader_enter(), or in a function that that calls, on the loader's stack.
bool is_on_own_side(const Context& context, const greg_t* registers, long fs) {
  const auto depth = static_cast<size_t>(to_word(&context) - registers[REG_RSP]);
  return fs == context.own_fs || (depth > 0 && depth < kPageBytes) ||
         lies_between(registers[REG_RIP], arckfs_loader_enter, arckfs_loader_leaving);
}

Action kernels_action(int signal, const Action& programs) {
  constexpr unsigned long kKeptFlags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_RESTART;
  const bool is_caught = programs.handler.is_function();
  if (!is_caught && (kAlwaysCaught & bit_of(signal)) == 0 &&
      !defers_stop(signal, programs.handler)) {
    return programs;
  }
  const unsigned long flags = is_caught ? programs.handler.flags & kKeptFlags : SA_RESTART;
  return {{arckfs_loader_handler, flags | SA_SIGINFO | SA_ONSTACK | kHasRestorer},
          arckfs_loader_restorer,
          kAllSignals};
}

long set_action(int signal, const Action& programs, Action* kernels_before) {
  const Action action = kernels_action(signal, programs);
  actions_of(this_context())[signal] = programs;
  return kernel(SYS_rt_sigaction, signal, &action, kernels_before, sizeof(action.mask));
}

void reset_handler(int signal) {
  Action action = actions_of(this_context())[signal];
  action.handler.function = nullptr;
  set_action(signal, action, nullptr);
}

// Outside a Section, the loader's libc makes few calls, and none that concerns the pool.
void make_own_call(int number, greg_t* registers) {
  Arguments arguments{};
  std::ranges::transform(kArgumentRegisters, arguments.begin(),
                         [&](int each) { return registers[each]; });
  registers[REG_RAX] = arckfs_preload_kernel(number, arguments.data());
}

void answer_trap(Context& context, const siginfo_t& info, ucontext_t& state, bool is_own) {
  greg_t* const registers = state.uc_mcontext.gregs;
  if (info.si_arch != AUDIT_ARCH_X86_64) {
    registers[REG_RAX] = -ENOSYS;
  } else if (is_own) {
    make_own_call(info.si_syscall, registers);
  } else if (info.si_syscall == SYS_rt_sigreturn) {
    pop_signal_frame(context, state);
    mask_of(state) &= ~never_blocked();
  } else {
    show_libraries_to_debugger();
    note_trap(registers[REG_RIP] - kSyscallBytes, info.si_syscall,
              {reinterpret_cast<uintptr_t>(&arckfs_loader_enter), SYS_rt_sigreturn, true});
    registers[REG_RCX] = std::exchange(registers[REG_RIP], to_word(&arckfs_loader_enter));
  }
}

void defer(Context& context, const siginfo_t& info, const Action& action, ucontext_t& state) {
  const SignalMask bit = bit_of(info.si_signo);
  context.deferred |= bit;
  context.reblocked |= mask_of(state) & bit;
  mask_of(state) |= bit;
  raise_again(info.si_signo, info);
  libfs::thread_waits.alert();
  if (action.handler.is_function()) {
    ++this_thread.handlers_run;
    if ((action.handler.flags & SA_RESTART) == 0) ++this_thread.interruptions;
  }
  // The kernel goes back to the syscall of a call that it would restart.
  greg_t& next = state.uc_mcontext.gregs[REG_RIP];
  if (lies_between(next, arckfs_loader_wait_checks, arckfs_loader_wait_returns)) {
    next = to_word(&arckfs_loader_wait_refused);
  } else if (lies_between(next, arckfs_loader_short_way_checks, arckfs_loader_short_way_returns)) {
    next = to_word(&arckfs_loader_usual_way);
  }
}

// If the thread is on its way to or from a site, makes it seem to be there. A call that has not
// been made is made afresh. libc cancels a thread only if it finds it so.
void put_at_site(Context& context, ucontext_t& state) {
  constexpr long kStatusFlags = 0xcd5;
  greg_t* const registers = state.uc_mcontext.gregs;
  const long next = registers[REG_RIP];
  leave_stub(state);
  if (!lies_between(next, arckfs_loader_leaving, arckfs_loader_left)) return;
  const Registers& program = context.program;
  const bool has_passed = next >= to_word(&arckfs_loader_passed);
  registers[REG_RIP] = program.resume - (context.passes != 0 && !has_passed ? kSyscallBytes : 0);
  registers[REG_R12] = program.r12;
  if (has_passed) return;
  registers[REG_RAX] = program.frame.number;
  for (size_t index = 0; index < kArgumentRegisters.size(); ++index) {
    registers[kArgumentRegisters[index]] = program.frame.arguments[index];
  }
  registers[REG_RSP] = program.rsp;
  registers[REG_EFL] = (registers[REG_EFL] & ~kStatusFlags) | (program.flags & kStatusFlags);
  mask_of(state) &= ~std::exchange(context.deferred, 0);
  mask_of(state) |= std::exchange(context.reblocked, 0);
}

void deliver(Context& context, siginfo_t& info, const Action& action, ucontext_t& state) {
  const int signal = info.si_signo;
  put_at_site(context, state);
  if (!action.handler.is_function()) return take_default(signal, action.handler, info);
  if (signal == SIGSYS && is_fault(signal, info)) {
    info.si_call_addr = from_word<void*>(state.uc_mcontext.gregs[REG_RIP]);
  }
  push_signal_frame(context, action, info, state);
  if ((action.handler.flags & SA_RESETHAND) != 0) reset_handler(signal);
  // A second fault in a handler of SIGBUS or SIGSEGV stays fatal.
  const SignalMask own = (action.handler.flags & SA_NODEFER) == 0 ? bit_of(signal) : 0;
  mask_of(state) |= (action.mask & ~never_blocked()) | (own & ~bit_of(SIGSYS));
}

}  // namespace

extern "C" void arckfs_loader_signal(int signal, siginfo_t* info, ucontext_t* state, long fs) {
  Context& context = this_context();
  greg_t* const registers = state->uc_mcontext.gregs;
  const bool is_own = is_on_own_side(context, registers, fs);
  if (signal == SIGSYS && info->si_code == kUserDispatchCode) {
    return answer_trap(context, *info, *state, is_own);
  }
  if (answer_own_fault(signal, *info, *state)) return;
  const Action action = actions_of(this_context())[signal];
  if (defers_stop(signal, action.handler)) {
    if (!this_thread.is_inside()) return stop_process(*info);
    if (is_stop_cancelled()) return;
  }
  if (!is_own) return deliver(context, *info, action, *state);
  if (!is_fault(signal, *info)) return defer(context, *info, action, *state);
  if (signal != SIGSYS || !action.handler.is_function()) return take_default(signal, {}, *info);
  registers[REG_RAX] = -ENOSYS;  // The program's seccomp filter has refused a call of the loader's.
}

SignalMask never_blocked() { return kAlwaysCaught; }

libfs::Signals held_back_signals() {
  return demands_of(__atomic_load_n(&this_context().deferred, __ATOMIC_RELAXED),
                    actions_of(this_context()));
}

long change_action(int signal, const Action* wanted, Action* previous) {
  const Guard guard(this_process().lock);
  const Action programs = actions_of(this_context())[signal];
  Action kernels{};
  const long result =
      wanted != nullptr ? set_action(signal, *wanted, &kernels)
                        : kernel(SYS_rt_sigaction, signal, nullptr, &kernels, sizeof(kernels.mask));
  if (result < 0) actions_of(this_context())[signal] = programs;
  if (result == 0 && previous != nullptr) {
    *previous = kernels.handler.function == arckfs_loader_handler ? programs : kernels;
  }
  return result;
}

void catch_faults() {}  // That is done from the start.

void catch_own_signals() {
  for (const int signal : {SIGBUS, SIGSEGV, SIGSYS}) {
    Action inherited{};
    set_action(signal, {}, &inherited);
    actions_of(this_context())[signal] = inherited;
  }
  const SignalMask needed = never_blocked();
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &needed, nullptr, sizeof(needed));
}

void clear_handlers() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (actions_of(this_context())[signal].handler.is_function()) reset_handler(signal);
  }
}

}  // namespace arckfs_internal::preload
