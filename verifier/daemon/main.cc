// arckfs-verifier: the verifier of one pool, and with it the hosted controller if there is no
// other.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <syslog.h>
#include <systemd/sd-daemon.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "admin/open/opening.h"
#include "controller/hosted/custodian.h"
#include "controller/rendezvous/node.h"
#include "verifier/daemon/log.h"
#include "verifier/daemon/service.h"

namespace arckfs_internal::service {
namespace {

volatile sig_atomic_t interrupted = 0;

Status serve(const std::string& path, bool hosted, const Service& service) {
  const hosted::PoolFile pool = VALUE_OR_RETURN(hosted::PoolFile::open(path));
  if (!hosted && is_dax_device(pool.info)) return serve_in_kernel(pool, service);
  return serve_hosted(pool, service);
}

// The library reads the cause from `report`, and the errno from the exit status.
int serve_on_demand(const std::string& path, Service service, int report) {
  const int output = 3;
  if (dup2(report, output) < 0) return EBADF;
  const int null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd < output; ++fd) dup2(null, fd);
  closefrom(output + 1);
  std::array<int, 2> outcome{};
  const pid_t child = chdir("/") == 0 && pipe(outcome.data()) == 0 ? fork() : -1;
  if (child < 0) {
    const Failure failure = system_failure("cannot start the verifier");
    dprintf(output, "%s", failure.cause.c_str());
    return failure.code;
  }
  if (child > 0) {
    close(outcome[1]);
    unsigned char code = 0;
    if (TEMP_FAILURE_RETRY(read(outcome[0], &code, 1)) == 1) return code;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : EXIT_FAILURE;
  }
  const auto tell = [&](unsigned char code) {
    if (outcome[1] < 0) return;
    close(output);
    static_cast<void>(write(outcome[1], &code, 1) == 1);  // nobody may be left to listen
    close(std::exchange(outcome[1], -1));
  };
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  std::optional<LogWriter> log;  // ends before the pool is unlocked, which `arckfs stop` waits for
  if (pool.ok()) log.emplace(*pool);
  service.on_demand = true;
  service.ready = [&] {
    LogWriter::flush();
    tell(0);
  };
  service.alive = admin::flush_log = LogWriter::flush;
  const Status status = pool.ok() ? serve_hosted(*pool, service) : pool.failure();
  if (!status.ok() && outcome[1] < 0) syslog(LOG_ERR, "%s", status.failure().cause.c_str());
  if (!status.ok() && outcome[1] >= 0) dprintf(output, "%s", status.failure().cause.c_str());
  tell(status.ok() ? 0 : status.failure().code);
  return 0;
}

// Outside systemd its notifications go nowhere.
int serve_in_foreground(const std::string& path, bool hosted, Service service) {
  uint64_t watchdog_us = 0;
  sd_watchdog_enabled(0, &watchdog_us);
  service.ready = [] { sd_notify(0, "READY=1"); };
  service.alive = [interval_ns = static_cast<int64_t>(watchdog_us) * 1000 / 4,
                   fed_ns = int64_t{0}]() mutable {
    if (interval_ns == 0 || now_ns(CLOCK_MONOTONIC_COARSE) - fed_ns < interval_ns) return;
    fed_ns = now_ns(CLOCK_MONOTONIC_COARSE);
    sd_notify(0, "WATCHDOG=1");
  };
  const Status status = serve(path, hosted, service);
  if (status.ok()) return EXIT_SUCCESS;
  syslog(LOG_ERR, "%s", status.failure().cause.c_str());
  const int code = status.failure().code;
  const bool may_pass = code == EBUSY || code == ENOMEM || code == ENOSPC || code == EINTR ||
                        code == ENXIO;  // a device has yet to appear
  return may_pass ? EXIT_FAILURE : EX_CONFIG;
}

int probe_pool(const std::string& path) {
  const Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  if (pool.ok()) return EXIT_SUCCESS;
  if (pool.failure().code != EMEDIUMTYPE)
    std::fprintf(stderr, "arckfs-verifier: %s\n", pool.failure().cause.c_str());
  return EXIT_FAILURE;
}

int run(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == hosted::kCustodianOption) {
    return hosted::run_custodian();
  }
  CLI::App app(
      "Verifies every hand-off in an ArckFS pool. A DAX device is served through the kernel "
      "module,\n"
      "and any other pool is hosted. Programs start a hosted pool's verifier when none is "
      "running.");
  std::string path;
  int report = -1;
  bool hosted = false;
  bool probe = false;
  double term = 1e-9 * ARCKFS_DEFAULT_TERM_NS;
  app.add_option("POOL", path, "The pool's file or DAX device")->required();
  app.add_flag("--hosted", hosted, "Serve a DAX device without the kernel module");
  app.add_option("--lease-term", term, "How long the module lets a writer hold up a hand-off")
      ->type_name("SECONDS")
      ->check(CLI::Range(1e-9 * ARCKFS_MIN_TERM_NS, 1e-9 * ARCKFS_MAX_TERM_NS))
      ->capture_default_str();
  app.add_flag("--probe", probe, "Only exit with 0 if POOL holds a pool, and with 1 if not");
  // For the library alone: detach once ready, report to that descriptor, and exit when idle.
  app.add_option("--on-demand", report)->group("");
  app.set_version_flag("--version", "arckfs-verifier " ARCKFS_VERSION);
  try {
    app.parse(argc, argv);
    // It passes any check of a range.
    if (std::isnan(term)) throw CLI::ValidationError("--lease-term", "nan is not a number");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : EX_CONFIG;
  }
  path = controller::medium_of(path);
  if (probe) return probe_pool(path);

  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1000);  // its short sleeps lie in the path of a hand-off
  const bool echo = report >= 0 || getenv("JOURNAL_STREAM") == nullptr;
  openlog("arckfs-verifier", LOG_PID | (echo ? LOG_PERROR : 0), LOG_DAEMON);
  const Service service{
      static_cast<uint64_t>(std::llround(term * 1e9)), false, interrupted, {}, {}};
  return report >= 0 ? serve_on_demand(path, service, report)
                     : serve_in_foreground(path, hosted, service);
}

}  // namespace
}  // namespace arckfs_internal::service

// NOLINTNEXTLINE(bugprone-exception-escape): only on running out of memory
int main(int argc, char** argv) { return arckfs_internal::service::run(argc, argv); }
