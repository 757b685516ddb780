// Gets a plan, from an earlier process's note if it can, and has it carried out.
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

#include "frontends/intercept/base/lock.h"
#include "frontends/intercept/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

constexpr uint64_t kChildSignalBit = uint64_t{1} << (SIGCHLD - 1);

// Drops this process's changes to libc's code, so that it reads as the file does. A breakpoint
// would put the disassembler out of step, and hide the site that follows.
void restore_code(const Image& libc) {
  const long start = to_word(libc.text.data()) & -kPageBytes;
  const long end = to_word(libc.text.data() + libc.text.size());
  if (kernel(SYS_madvise, start, end - start, MADV_DONTNEED) < 0) {
    cannot_rewrite("cannot read libc's code afresh");
  }
}

// A program that starts with SIGCHLD blocked must not find the planner's pending. Signals merge, so
// one is left if a child that the program inherited has anything to report.
void take_back_child_signal() {
  const timespec at_once{};
  if (kernel(SYS_rt_sigtimedwait, &kChildSignalBit, nullptr, &at_once, sizeof(uint64_t)) < 0)
    return;
  siginfo_t other{};
  kernel(SYS_waitid, P_ALL, 0, &other, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT,
         nullptr);
  if (other.si_pid != 0) kernel(SYS_rt_sigqueueinfo, kernel(SYS_getpid), SIGCHLD, &other);
}

// The planner needs dlopen(), which this early would initialise libc without its arguments, and
// which would leave Zydis in the program. So a child plans. Its exit signal must be SIGCHLD, or a
// debugger takes it for a thread and corrupts it.
bool plan_in_child(const Image& libc, const CallSet& calls, Plan& plan) {
  struct Answer {
    Plan plan;
    bool complete;  // There is no exit status if the program inherited SIGCHLD ignored.
  };
  const long shared = kernel(SYS_mmap, nullptr, sizeof(Answer), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  uint64_t pending = 0;
  kernel(SYS_rt_sigpending, &pending, sizeof(pending));
  const long child = shared < 0 ? shared : kernel(SYS_clone, SIGCHLD, nullptr);
  if (child < 0) return decline("cannot start a process to disassemble libc");
  Answer& answer = *from_word<Answer*>(shared);
  if (child == 0) {
    restore_code(libc);
    make_plan(libc, calls, answer.plan);
    answer.complete = true;
    kernel(SYS_exit_group, 0);
  }
  int status = 0;
  while (kernel(SYS_wait4, child, &status, 0, nullptr) == -EINTR) continue;
  if ((pending & kChildSignalBit) == 0) take_back_child_signal();
  const bool complete = answer.complete;
  plan = answer.plan;
  kernel(SYS_munmap, shared, sizeof(Answer));
  if (WEXITSTATUS(status) != 0) return false;  // It has said why.
  return complete || decline("the disassembler did not finish");
}

}  // namespace

bool rewrite_libc(const CallSet& calls, std::string& note) {
  // Another thread could be at a site as it changes, or hold a lock that the planner needs.
  if (!libfs::single_threaded()) return decline("another library has already started a thread");
  const Image libc = find_libc();
  if (libc.text.empty()) return decline("libc has an unknown layout");
  const std::string cache = note.starts_with('/') ? note : "";
  if (!cache.empty()) note = load_note(cache, libc);
  Plan plan;
  const bool is_noted = read_note(note, libc, calls, plan);
  const bool is_writable = is_noted && copy_pages_of_sites(libc, plan);
  const auto plan_afresh = [&] {
    if (!plan_in_child(libc, calls, plan)) return false;
    note = write_note(libc, calls, plan);
    if (!cache.empty()) store_note(cache, libc, note);
    return true;
  };
  const bool is_planned = (is_noted && code_at_sites(libc, plan) == plan.code) || plan_afresh();
  if (is_planned && patch(libc, plan)) return true;
  if (is_writable) protect_code(libc);
  return false;
}

}  // namespace arckfs_internal::preload
