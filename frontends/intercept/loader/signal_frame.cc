#include "frontends/intercept/loader/signal_frame.h"

#include <cstring>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/loader/serve.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kDisarms = INT32_MIN;  // SS_AUTODISARM, which glibc's headers lack

// The kernel's struct ucontext, with which libc's begins.
struct KernelState {
  unsigned long flags;
  void* link;
  stack_t stack;
  mcontext_t machine;
  SignalMask mask;
};

struct SignalFrame {
  void (*restorer)();
  KernelState state;
  siginfo_t info;
};

bool is_on(const stack_t& stack, long rsp) {
  return (stack.ss_flags & kDisarms) == 0 &&
         static_cast<size_t>(rsp - to_word(stack.ss_sp) - 1) < stack.ss_size;
}

// As sigaltstack() reports it.
stack_t as_seen_from(stack_t stack, long rsp) {
  const int use = stack.ss_size == 0 ? SS_DISABLE : is_on(stack, rsp) ? SS_ONSTACK : 0;
  stack.ss_flags = (stack.ss_flags & kDisarms) | use;
  return stack;
}

long change_signal_stack(stack_t& stack, const stack_t& wanted, long rsp) {
  constexpr size_t kLeastBytes = 2048;
  const int mode = wanted.ss_flags & ~kDisarms;
  if (is_on(stack, rsp)) return -EPERM;
  if (mode != 0 && mode != SS_DISABLE && mode != SS_ONSTACK) return -EINVAL;
  if (mode != SS_DISABLE && wanted.ss_size < kLeastBytes) return -ENOMEM;
  stack = mode == SS_DISABLE ? stack_t{nullptr, wanted.ss_flags, 0} : wanted;
  return 0;
}

// The last words of FXSAVE's area say whether XSAVE's follows.
size_t bytes_of(const _libc_fpstate& vectors) {
  _fpx_sw_bytes note{};
  std::memcpy(&note, reinterpret_cast<const char*>(&vectors + 1) - sizeof(note), sizeof(note));
  return note.magic1 == FP_XSTATE_MAGIC1 ? note.extended_size : sizeof(vectors);
}

}  // namespace

void push_signal_frame(Context& context, const Action& action, const siginfo_t& info,
                       ucontext_t& state) {
  constexpr long kRedZoneBytes = 128;
  constexpr long kFlagsCleared = 0x10500;  // resume, direction and trap
  greg_t* const registers = state.uc_mcontext.gregs;
  stack_t& stack = context.programs_signal_stack;
  long top = registers[REG_RSP] - kRedZoneBytes;
  if ((action.handler.flags & SA_ONSTACK) != 0 && stack.ss_size != 0 && !is_on(stack, top)) {
    top = to_word(stack.ss_sp) + to_word(stack.ss_size);
  }
  const size_t vector_bytes = bytes_of(*state.uc_mcontext.fpregs);
  auto* const vectors = from_word<_libc_fpstate*>((top - to_word(vector_bytes)) & -64);
  auto* const frame = from_word<SignalFrame*>(
      ((to_word(vectors) - to_word(sizeof(SignalFrame))) & -16) - to_word(sizeof(long)));
  if (is_on(stack, top) && !is_on(stack, to_word(frame))) {
    asm volatile("hlt");  // The signal stack is full. This raises SIGSEGV, which is blocked.
  }

  std::memcpy(vectors, state.uc_mcontext.fpregs, vector_bytes);
  *frame = {
      action.restorer, {state.uc_flags, nullptr, stack, state.uc_mcontext, mask_of(state)}, info};
  frame->state.machine.fpregs = vectors;
  if ((stack.ss_flags & kDisarms) != 0) stack = {nullptr, SS_DISABLE, 0};

  state.uc_mcontext.fpregs = nullptr;  // for which the kernel resets them
  registers[REG_EFL] &= ~kFlagsCleared;
  registers[REG_RIP] = to_word(action.handler.function);
  registers[REG_RSP] = to_word(frame);
  registers[REG_RDI] = info.si_signo;
  registers[REG_RSI] = to_word(&frame->info);
  registers[REG_RDX] = to_word(&frame->state);
  registers[REG_RAX] = 0;
}

void pop_signal_frame(Context& context, ucontext_t& state) {
  const auto& saved = *from_word<const KernelState*>(state.uc_mcontext.gregs[REG_RSP]);
  state.uc_flags = saved.flags;
  state.uc_mcontext = saved.machine;
  mask_of(state) = saved.mask;
  change_signal_stack(context.programs_signal_stack, saved.stack, saved.machine.gregs[REG_RSP]);
}

long serve_signal_stack(Context& context) {
  const Registers& program = context.program;
  const auto* const wanted = from_word<const stack_t*>(program.frame.arguments[0]);
  auto* const previous = from_word<stack_t*>(program.frame.arguments[1]);
  if (wanted != nullptr && !readable(wanted)) return -EFAULT;
  const stack_t before = as_seen_from(context.programs_signal_stack, program.rsp);
  const long error = wanted != nullptr
                         ? change_signal_stack(context.programs_signal_stack, *wanted, program.rsp)
                         : 0;
  return error == 0 && previous != nullptr ? copy_out(previous, before) : error;
}

}  // namespace arckfs_internal::preload
