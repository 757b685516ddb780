// A hosted verifier, for tests that stop or kill it.
#pragma once

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "tests/storm/ledger.h"
#include "tests/support/child.h"
#include "tests/support/client.h"

namespace arckfs_test {

// The pool's present verifier, held by a descriptor so that no signal can reach a reused pid.
class Daemon {
 public:
  explicit Daemon(const TempPool& pool) {
    const arck::Pool client = arck::Pool::attach(pool.path()).value();
    pid_ = client.status()->daemon_pid;
    process_ = static_cast<int>(syscall(SYS_pidfd_open, pid_, 0));
    require(process_ >= 0, "pidfd_open");
    promise(client.status()->daemon_pid == pid_, "the verifier died by itself");
  }
  // A storm that fails may leave it stopped, and the pool's last check would wait for ever.
  ~Daemon() {
    syscall(SYS_pidfd_send_signal, process_, SIGCONT, nullptr, 0);
    close(process_);
  }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  uint64_t pid() const { return pid_; }
  void stop() const { send(SIGSTOP); }
  void resume() const { send(SIGCONT); }
  void kill() const {
    send(SIGKILL);
    has_ended(-1);
  }
  bool has_ended(int timeout_ms = 0) const {
    pollfd ended{process_, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) > 0;
  }

 private:
  void send(int signal) const {
    require(syscall(SYS_pidfd_send_signal, process_, signal, nullptr, 0) == 0,
            "signal the verifier");
  }

  uint64_t pid_;
  int process_;
};

}  // namespace arckfs_test
