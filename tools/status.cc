// `arckfs status`.
#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <nlohmann/json.hpp>
#include <thread>

#include "tools/commands.h"
#include "tools/messages.h"
#include "tools/status/forms.h"

namespace arckfs_internal {
namespace {

// A request to the module can be ended only by a signal that kills, so a thread keeps the time.
std::jthread give_up_after(double seconds, const std::string& pool) {
  return std::jthread([=](const std::stop_token& answered) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, answered, std::chrono::duration<double>(seconds),
                                           [] { return false; });
    if (answered.stop_requested()) return;
    complain(
        fmt::format("{}: no answer in {} s; the verifier is stopped, hung or busy", pool, seconds));
    _exit(kExitFailure);
  });
}

}  // namespace

int status_command(const NamedPool& named, const StatusOptions& options) {
  Result<std::string> pool = choose_pool(named);
  if (!pool.ok()) return fail(pool.failure(), kExitFailure);
  std::jthread timer = give_up_after(options.timeout_seconds, *pool);
  Result<Survey> survey =
      take_survey(*pool, !options.no_start && !options.prometheus, !options.prometheus);
  timer = {};
  if (!survey.ok()) return fail(survey.failure(), kExitFailure);

  const Json object = survey_as_json(*pool, *survey);
  arckfs_status summary = survey->status;
  summary.waiting_for_pid = 0;  // the details say more of these two
  summary.rollback_rule = nullptr;
  fmt::print("{}", options.json         ? object.dump(2) + "\n"
                   : options.prometheus ? survey_as_metrics(object)
                                        : status_as_text(*pool, summary) + details_as_text(object));
  return 0;
}

}  // namespace arckfs_internal
