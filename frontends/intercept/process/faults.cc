#include "frontends/intercept/process/faults.h"

#include "controller/rendezvous/truncation.h"
#include "frontends/intercept/base/heap.h"
#include "frontends/intercept/base/hook.h"
#include "frontends/intercept/base/probe.h"

namespace arckfs_internal::preload {
namespace {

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
    if (this_thread.is_inside()) {
      return libfs::answer_fault(fault->slot, libfs::Showing::kKnown) ? 1 : 0;
    }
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
  const bool inside = this_thread.is_inside();
  this_thread.set_inside(true);
  const bool mended = hosted::ControlMappings::answer_fault(at);
  this_thread.set_inside(inside);
  return mended;
}

}  // namespace

bool is_fault(int signal, const siginfo_t& info) {
  return info.si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                              signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
}

bool answer_own_fault(int signal, const siginfo_t& info, ucontext_t& context) {
  if (signal == SIGBUS && info.si_code == BUS_ADRERR &&
      (show_page(info.si_addr) || mend_control(info.si_addr))) {
    return true;
  }
  return (signal == SIGSEGV || signal == SIGBUS) && is_fault(signal, info) && fail_probe(context);
}

void raise_again(int signal, const siginfo_t& info) {
  kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid), kernel(SYS_gettid), signal, &info);
}

void take_default(int signal, const SignalHandler& handler, const siginfo_t& info) {
  if (to_word(handler.function) == to_word(SIG_IGN) && !is_fault(signal, info)) return;
  const Action fatal{};
  kernel(SYS_rt_sigaction, signal, &fatal, nullptr, sizeof(fatal.mask));
  raise_again(signal, info);
}

}  // namespace arckfs_internal::preload
