#include "frontends/intercept/preload/net.h"

#include <asm/prctl.h>
#include <linux/audit.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/process.h"
#include "frontends/intercept/process/settings.h"
#include "frontends/intercept/rewrite/hot_sites.h"
#include "frontends/intercept/rewrite/plan.h"

// In net_entry.S.
extern "C" void arckfs_preload_trapped();

namespace arckfs_internal::preload {
namespace {

// libc's code, whose calls the net lets through. Empty if there is no net.
constinit std::span<uint8_t> unwatched;

// A `syscall; ret` in libc, by which the preload's own calls pass the net. Each of these functions
// is one, unless another library has replaced it.
const void* find_door(std::span<const uint8_t> text) {
  constexpr size_t kFunctionBytes = 16;
  for (const long function : {to_word(&getppid), to_word(&getpgrp), to_word(&gettid)}) {
    const size_t offset = function - to_word(text.data());
    if (offset >= text.size() - kFunctionBytes) continue;
    const std::string_view code(from_word<const char*>(function), kFunctionBytes);
    if (const size_t at = code.find("\x0f\x05\xc3"); at != code.npos) return &code[at];
  }
  return nullptr;
}

// The program's own seccomp filter might kill it for asking.
bool ask_for_net() {
  return !is_under_strict_filter() &&
         kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, unwatched.data(),
                unwatched.size(), &this_thread.outside) == 0;
}

// Whether the call shows a runtime that keeps stacks or thread pointers of its own, as Go's does.
// The hook could not run on those. Such a thread makes one of these calls before it first switches.
bool keeps_own_stacks(long number, long first, long second) {
  if (number == SYS_clone) return (first & CLONE_VM) != 0 || second != 0;
  if (number == SYS_sigaltstack) return first != 0;
  if (number == SYS_arch_prctl) return static_cast<int>(first) == ARCH_SET_FS;
  return number == SYS_clone3 || number == SYS_vfork;
}

bool may_keep_own_stacks(long number) { return keeps_own_stacks(number, ARCH_SET_FS, 1); }

// The program was not known for one of those when it started: it has loaded a library in Go.
void say_calls_are_unseen() {
  static constinit std::atomic<bool> said = false;
  if (said.exchange(true)) return;
  const Section section;
  if (tally != nullptr) {
    tally->add_out_of_reach(program_invocation_name, "partly on stacks of its own");
  }
  if (is_mounted()) return;
  complain("warning",
           "a part of this program makes system calls on stacks of its own, as Go does, and those "
           "will not see the pool; run it with ARCKFS_NET=loader");
}

}  // namespace

bool start_net() {
  if (settings->given(kNetVariable) == "0" || is_under_strict_filter()) return false;
  // Valgrind makes every call of the program's from its own code.
  const char* const preloads = find_variable("LD_PRELOAD");
  if (preloads != nullptr && std::strstr(preloads, "/vgpreload_core-") != nullptr) return false;
  const std::span text = find_libc().text;
  const void* const door = find_door(text);
  if (door == nullptr) return false;
  arckfs_preload_door = door;
  unwatched = text;
  set_net_in_thread();
  if (this_thread.net != Net::kSet) unwatched = {};
  return !unwatched.empty();
}

// A vfork child uses its parent's Thread, and leaves that as it is.
void set_net_in_thread() {
  if (this_thread.net != Net::kNotYet || this_thread.borrower != nullptr) return;
  this_thread.net = !unwatched.empty() && ask_for_net() ? Net::kSet : Net::kNone;
}

void set_net_in_child(bool keeps_handlers) {
  if (this_thread.net != Net::kSet || (keeps_handlers && ask_for_net())) return;
  if (this_thread.borrower == nullptr) this_thread.net = Net::kNone;
  if (this_thread.borrower == nullptr && !keeps_handlers) unwatched = {};
}

bool lift_net() {
  if (this_thread.net == Net::kSet &&
      kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) < 0) {
    return false;
  }
  if (this_thread.borrower == nullptr) this_thread.net = Net::kNone;
  return true;
}

bool answer_trap(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != kUserDispatchCode || this_thread.net != Net::kSet) return false;
  greg_t* const registers = context.uc_mcontext.gregs;
  const int number = info.si_syscall;
  const bool cannot_be_hooked = info.si_arch != AUDIT_ARCH_X86_64 ||
                                keeps_own_stacks(number, registers[REG_RDI], registers[REG_RSI]);
  if (cannot_be_hooked) {
    if (!lift_net()) give_up("cannot make a system call", "a seccomp filter forbids prctl()");
    if (number == SYS_sigaltstack) say_calls_are_unseen();
    registers[REG_RIP] -= std::ssize(kSyscall);
  } else if (number == SYS_rt_sigreturn) {
    registers[REG_RIP] = to_word(arckfs_preload_door);  // it finds its frame by the stack pointer
  } else {
    // The site may later make a call of one of those kinds, which must be caught again.
    if (!may_keep_own_stacks(number)) {
      note_trap(registers[REG_RIP] - kSyscall.size(), number,
                {reinterpret_cast<uintptr_t>(&arckfs_preload_trapped), number, false});
    }
    registers[REG_RCX] = std::exchange(registers[REG_RIP], to_word(&arckfs_preload_trapped));
  }
  return true;
}

// Called by arckfs_preload_trapped(). A child that is made here has its own copy of this stack.
extern "C" long arckfs_preload_caught(Frame* frame) {
  Frame copy{frame->number, frame->arguments, nullptr};
  const long result = arckfs_preload_hook(&copy);
  if (result != kPassFork) return result;
  copy.number = arckfs_preload_kernel(copy.number, copy.arguments.data());
  return arckfs_preload_forked(&copy);
}

}  // namespace arckfs_internal::preload
