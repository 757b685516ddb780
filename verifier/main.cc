// arckfs-verifier: the verifier of one pool, and with it the hosted controller.
#include <sys/prctl.h>
#include <syslog.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>

#include "controller/hosted/server.h"
#include "verifier/engine.h"

namespace arckfs_internal {
namespace {

volatile sig_atomic_t interrupted = 0;

void log_rollback(const arckfs_rollback_record& rollback) {
  syslog(LOG_WARNING, "rolled back inode %u, written by pid %u, uid %u: %s", rollback.inode,
         rollback.pid, rollback.uid, name_of(static_cast<Rule>(rollback.rule)));
}

// Calls ready() once clients can attach.
Status serve(const std::string& path, bool on_demand, const std::function<void()>& ready) {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  if (!pool.ok()) return pool.failure();
  if (!hosted::try_lock(pool->fd.get(), F_WRLCK, hosted::kVerifierLock)) {
    if (on_demand) return kOk;  // two clients each started one
    return Failure{EBUSY, "the pool has a verifier already, or is being checked or formatted"};
  }
  Result<Device> device = Device::map(pool->fd.get());
  if (!device.ok()) return device.failure();
  if (device->bytes() < pool_bytes(*pool->superblock)) {
    return Failure{EUCLEAN, "the pool is truncated"};
  }
  Result<std::unique_ptr<hosted::Server>> server = hosted::Server::open(*pool, *device);
  if (!server.ok()) return server.failure();
  Result<std::unique_ptr<Engine>> opened = Engine::open(
      device->base(), pool->superblock->geometry,
      device->resolve(static_cast<Persistence>(pool->superblock->persistence)), server->get());
  if (!opened.ok()) return opened.failure();

  Engine& engine = **opened;
  engine.verifier().on_rollback = log_rollback;
  (*server)->admit_clients(engine.core());
  if (Status recovered = engine.recover(); !recovered.ok()) return recovered;
  (*server)->announce();
  ready();
  (*server)->run(engine.core(), engine.pool(), on_demand, interrupted);
  return kOk;
}

// The library reads the cause from `report`, and the errno from the exit status.
int serve_on_demand(const std::string& path, int report) {
  const int output = 3;
  if (dup2(report, output) < 0) return EBADF;
  const int null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd < output; ++fd) dup2(null, fd);
  closefrom(output + 1);
  std::array<int, 2> outcome{};
  if (chdir("/") != 0 || pipe(outcome.data()) != 0) return errno;

  const pid_t child = fork();
  if (child < 0) return errno;
  if (child > 0) {
    close(outcome[1]);
    unsigned char code = EINTR;  // unless the child lives to say otherwise
    return read(outcome[0], &code, 1) < 0 ? errno : code;
  }
  const auto tell = [&](unsigned char code) {
    if (outcome[1] < 0) return;
    close(output);
    static_cast<void>(write(outcome[1], &code, 1) == 1);  // nobody may be left to listen
    close(std::exchange(outcome[1], -1));
  };
  const Status status = serve(path, true, [&] { tell(0); });
  if (!status.ok()) dprintf(output, "%s", status.failure().cause.c_str());
  tell(status.ok() ? 0 : status.failure().code);
  return 0;
}

int run(int argc, char** argv) {
  CLI::App app(
      "Verifies every hand-off in an ArckFS pool, and controls access to it.\n"
      "Programs start one themselves when none is running.");
  std::string path;
  int report = -1;
  app.add_option("POOL", path, "The pool's file or DAX device")->required();
  app.add_option("--on-demand", report,
                 "Detach once ready, write any failure to descriptor FD, and exit when idle")
      ->type_name("FD");
  app.set_version_flag("--version", ARCKFS_VERSION);
  CLI11_PARSE(app, argc, argv);

  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1000);  // its short sleeps lie in the path of a hand-off
  openlog("arckfs-verifier", LOG_PID | (report < 0 ? LOG_PERROR : 0), LOG_DAEMON);
  if (report >= 0) return serve_on_demand(path, report);

  const Status status = serve(path, false, [] {});
  if (!status.ok()) syslog(LOG_ERR, "%s", status.failure().cause.c_str());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace arckfs_internal

// NOLINTNEXTLINE(bugprone-exception-escape): only on running out of memory
int main(int argc, char** argv) { return arckfs_internal::run(argc, argv); }
