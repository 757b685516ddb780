#include "tools/stand_by.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

namespace arckfs_internal::tools {
namespace {

bool is_stop_signal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// A terminal signals the whole process group, unless the child has left that; and so may the child.
bool child_has_it(const siginfo_t& info, pid_t child) {
  if (info.si_code != SI_KERNEL) return info.si_pid == child;
  if (getpgid(child) != getpgrp()) return false;
  return info.si_signo == SIGINT || info.si_signo == SIGQUIT || info.si_signo == SIGWINCH ||
         is_stop_signal(info.si_signo);
}

// Does what the signal would have done, had it not been blocked or ignored.
void suffer(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

// Passes signals on until the child ends. This process stops only if it was asked to and the child
// has stopped. Whoever stops the child alone will continue it alone.
Result<int> relay_signals(pid_t child, const sigset_t& all) {
  int asked_to_stop = 0;
  bool child_stopped = false;
  for (;;) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&all, &info);
    if (signal < 0) continue;
    if (!child_has_it(info, child) && (signal != SIGCHLD || info.si_code <= 0)) {
      info.si_code == SI_QUEUE ? sigqueue(child, signal, info.si_value) : kill(child, signal);
    }
    if (is_stop_signal(signal)) asked_to_stop = signal;
    if (signal == SIGCONT) asked_to_stop = 0;
    for (int status = 0, found = 0;
         (found = waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED)) != 0;) {
      if (found < 0) return system_failure("waiting for the command");
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
      child_stopped = WIFSTOPPED(status);
    }
    if (asked_to_stop != 0 && child_stopped) suffer(std::exchange(asked_to_stop, 0));
  }
}

}  // namespace

Result<int> stand_by(const std::function<int()>& become) {
  sigset_t all;
  sigset_t inherited_mask;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited_mask);
  // If it were ignored there would be no status to wait for.
  const sighandler_t inherited_action = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return system_failure("starting the command");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    _exit(become());
  }
  // A pipe that the command closes must end.
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
  return relay_signals(child, all);
}

int end_as(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // A core would replace the command's.
  suffer(WTERMSIG(wait_status));
  return 128 + WTERMSIG(wait_status);  // as process 1, which ignores its own signals
}

}  // namespace arckfs_internal::tools
