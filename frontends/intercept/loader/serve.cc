#include "frontends/intercept/loader/serve.h"

#include <asm/prctl.h>
#include <sys/ptrace.h>

#include "frontends/intercept/dispatch/host_links.h"
#include "frontends/intercept/loader/filter.h"

namespace arckfs_internal::preload {
namespace {

long serve(Context& context) {
  Frame& frame = context.program.frame;
  switch (static_cast<int>(frame.number)) {
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
      return serve_clone(context);
    case SYS_exit:
      return serve_exit(context);
    case SYS_sigaltstack:
      return serve_signal_stack(context);
    case SYS_ptrace:
      if (frame.arguments[0] != PTRACE_TRACEME || !this_process().shares_memory) return kPass;
      this_process().is_traced_from_exec = true;
      return 0;
    case SYS_arch_prctl:
      if (static_cast<int>(frame.arguments[0]) != ARCH_SET_GS) return kPass;
      complain("arch_prctl", "the loader needs %gs for itself");
      return -EPERM;
    default:
      return arckfs_preload_hook(&frame);
  }
}

// In a Section a handler does not expect to be interrupted.
long wait_unless_deferred(long number, const long* arguments) {
  return (this_thread.is_inside() ? arckfs_preload_kernel : arckfs_loader_wait)(number, arguments);
}

}  // namespace

void prepare_to_serve() {
  enter_interruptibly = wait_unless_deferred;
  CallSet served = install_routes();
  for (const int number : {SYS_exit, SYS_sigaltstack, SYS_ptrace, SYS_arch_prctl})
    served[number] = true;
  set_filter(served);
}

// These two run with the program's %fs, and with only the SSE registers saved. So they must not be
// compiled to use wider ones, or to call libc.
extern "C" __attribute__((no_stack_protector)) bool arckfs_loader_suits_short_way(
    const Context* context) {
#if defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined(__AVX__)
  constexpr bool kKeepsToSse = true;
#else
  constexpr bool kKeepsToSse = false;
#endif
  return kKeepsToSse && context->own_fs == context->thread_state &&
         suits_short_way(context->program.frame);
}

extern "C" __attribute__((no_stack_protector)) bool arckfs_loader_ends_short_way(Context* context,
                                                                                 long result) {
  if (!is_last_word(context->program.frame, result)) return false;
  context->program.frame.number = result;
  context->passes = 0;
  return true;
}

extern "C" void arckfs_loader_serve(Context* context) {
  constexpr long kSyscallBytes = 2;
  const long result = serve(*context);
  context->passes = result == kPass ? 1 : 0;
  if (result == kRestart) {
    context->program.resume -= kSyscallBytes;
  } else if (result != kPass) {
    context->program.frame.number = result;
  }
}

}  // namespace arckfs_internal::preload
