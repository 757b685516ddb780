#include "bench/scratch_pool.h"

#include <sys/wait.h>

#include <csignal>

#include "admin/mkfs/mkfs.h"
#include "bench/measure.h"
#include "controller/rendezvous/stop.h"

namespace arckfs_internal {
namespace {

volatile sig_atomic_t child = 0;

void handle_endings(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) signal(number, handler);
}

}  // namespace

void with_scratch_pool(uint64_t bytes, const std::function<void(const std::string&)>& body) {
  const char* const directory = getenv("ARCKFS_SHM_DIR");
  const std::string path = std::string(directory != nullptr ? directory : "/dev/shm") +
                           "/arckfs-bench-" + std::to_string(getpid());
  handle_endings([](int number) {
    if (child > 0) kill(child, number);
  });
  const Result<Formatted> made = format_pool(path, {bytes, Persistence::kFlush});
  if (!made.ok()) errx(1, "%s: %s", path.c_str(), made.failure().cause.c_str());

  std::fflush(stdout);
  child = fork();
  if (child == 0) {
    try {
      handle_endings(SIG_DFL);
      body(path);
      std::exit(EXIT_SUCCESS);
    } catch (const std::exception& failure) {
      errx(1, "%s", failure.what());
    }
  }
  int status = EXIT_FAILURE;
  if (child > 0) waitpid(child, &status, 0);
  child = 0;
  static_cast<void>(stop_verifier(path));
  unlink(path.c_str());
  handle_endings(SIG_DFL);
  expect(status == 0, "the benchmark did not finish");
}

}  // namespace arckfs_internal
