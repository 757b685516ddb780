// Adds the controller's clients to the holders that /proc shows.
#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "corestate/base/mapping.h"
#include "tools/pool/holders.h"
#include "tools/pool/processes.h"
#include "tools/pool/survey.h"

namespace arckfs_internal::tools {
namespace {

constexpr unsigned kAskingSeconds = 2;

// The controller knows other users' processes, and the module's clients. A child asks it, because
// only a fatal signal ends the wait for a verifier that is stopped.
void add_clients(Holders& holders, const std::string& pool) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor from(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::signal(SIGALRM, SIG_DFL);
    alarm(kAskingSeconds);
    Result<Survey> survey = take_survey(pool, false, false, [] {});
    if (!survey.ok()) _exit(EXIT_FAILURE);
    Processes processes;
    for (const arckfs_fact& client : survey->about(ARCKFS_ABOUT_CLIENTS)) {
      const std::array<uint32_t, 2> who{processes.pid_of(client.who), client.who.uid};
      if (std::cmp_not_equal(who[0], getpid()) && write(ends[1], &who, sizeof who) < 0) break;
    }
    _exit(EXIT_SUCCESS);
  }
  close(ends[1]);
  for (std::array<uint32_t, 2> who{}; read(from.get(), &who, sizeof who) == sizeof who;) {
    holders.emplace(who[0], who[1]);
  }
  if (child > 0) waitpid(child, nullptr, 0);
}

}  // namespace

Failure with_holders(Failure failure, const std::string& pool,
                     const std::vector<std::string>& more_devices) {
  if (failure.code != EBUSY) return failure;
  Holders holders;
  add_visible_holders(holders, pool);
  for (const std::string& device : more_devices) add_visible_holders(holders, device);
  add_clients(holders, pool);
  // EBUSY also refuses a device that is named twice.
  if (holders.empty() && failure.cause.find("in use") == std::string::npos) return failure;
  return name_holders(std::move(failure), std::move(holders));
}

}  // namespace arckfs_internal::tools
