// Gets a plan, from an earlier process's note if it can, and has it carried out.
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

#include "libfs/preload/lock.h"
#include "libfs/preload/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

// Drops this process's changes to libc's code, so that it reads as the file does. A breakpoint
// would put the disassembler out of step, and hide the site that follows.
void restore_code(const Image& libc) {
  const long start = to_word(libc.text.data()) & -kPageBytes;
  const long end = to_word(libc.text.data() + libc.text.size());
  if (kernel(SYS_madvise, start, end - start, MADV_DONTNEED) < 0) {
    cannot_rewrite("cannot read libc's code afresh");
  }
}

// The planner needs dlopen(), which this early would initialise libc without its arguments, and
// which would leave Zydis in the program. So a child plans. Its exit signal must be SIGCHLD, or a
// debugger takes it for a thread and corrupts it.
void plan_in_child(const Image& libc, const CallSet& calls, Plan& plan) {
  struct Answer {
    Plan plan;
    bool complete;  // There is no exit status if the program inherited SIGCHLD ignored.
  };
  const long shared = kernel(SYS_mmap, nullptr, sizeof(Answer), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const long child = shared < 0 ? shared : kernel(SYS_clone, SIGCHLD, nullptr);
  if (child < 0) cannot_rewrite("cannot start a process to disassemble libc");
  Answer& answer = *from_word<Answer*>(shared);
  if (child == 0) {
    restore_code(libc);
    make_plan(libc, calls, answer.plan);
    answer.complete = true;
    kernel(SYS_exit_group, 0);
  }
  int status = 0;
  while (kernel(SYS_wait4, child, &status, 0, nullptr) == -EINTR) continue;
  if (WEXITSTATUS(status) != 0) kernel(SYS_exit_group, WEXITSTATUS(status));  // It has said why.
  if (!answer.complete) cannot_rewrite("the disassembler did not finish");
  plan = answer.plan;
  kernel(SYS_munmap, shared, sizeof(Answer));
}

}  // namespace

std::string rewrite_libc(const CallSet& calls, std::string_view earlier_note) {
  // Another thread could be at a site as it changes, or hold a lock that the planner needs.
  if (!single_threaded()) cannot_rewrite("another library has already started a thread");
  const Image libc = find_libc();
  Plan plan;
  const bool inherited = read_note(earlier_note, libc, calls, plan);
  if (!inherited) plan_in_child(libc, calls, plan);
  patch(libc, plan);
  return inherited ? std::string(earlier_note) : write_note(libc, calls, plan);
}

}  // namespace arckfs_internal::preload
