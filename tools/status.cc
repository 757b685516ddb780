// `arckfs status`.
#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <nlohmann/json.hpp>
#include <thread>

#include "corestate/base/mutex.h"
#include "tools/base/messages.h"
#include "tools/commands.h"
#include "tools/status/forms.h"

namespace arckfs_internal::tools {
namespace {

// How long an answer is waited for when the module knows that the verifier will give none.
constexpr double kHopelessSeconds = 2;

// Calls `expire` on its own thread once `seconds` pass with no call to feed(). A request to the
// module can be ended only by a signal that kills, so `expire` must end the process.
class Watchdog {
 public:
  Watchdog(double seconds, const std::function<void()>& expire)
      : thread_([this, seconds, expire](const std::stop_token& done) {
          const Guard lock(mutex_);
          const auto was_fed = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
            return std::exchange(fed_, false);
          };
          while (changed_.wait_for(mutex_, done, std::chrono::duration<double>(seconds), was_fed))
            continue;
          if (!done.stop_requested()) expire();
        }) {}

  void feed() {
    const Guard lock(mutex_);
    fed_ = true;
    changed_.notify_one();
  }

 private:
  Mutex mutex_;
  std::condition_variable_any changed_;
  bool fed_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

void print(const std::string& pool, Survey& survey, const StatusOptions& options) {
  const Json object = survey_as_json(pool, survey);
  arckfs_status summary = survey.status;
  summary.waiting_for_pid = 0;  // the details say more of these two
  summary.rollback_rule = nullptr;
  fmt::print("{}", options.json         ? object.dump(2) + "\n"
                   : options.prometheus ? survey_as_metrics(object)
                   : survey.answered    ? status_as_text(pool, summary) + details_as_text(object)
                                        : unanswered_as_text(object));
}

// Metrics that say that the verifier is down are a success, or a timer would not publish them.
[[noreturn]] void give_up(const std::string& pool, double seconds, const StatusOptions& options) {
  Survey survey = survey_unanswered(pool);
  print(pool, survey, options);
  const bool printed = std::fflush(stdout) == 0;
  if (printed && options.prometheus) _exit(0);
  complain(fmt::format(
      "{}: no answer in {} s; the verifier is {}", pool, seconds,
      survey.verifier_state == VerifierState::kDown ? "down" : "stopped, hung or busy"));
  _exit(kExitFailure);
}

Result<Survey> survey_or_give_up(const std::string& pool, const StatusOptions& options) {
  const double seconds = verifier_has_failed(pool)
                             ? std::min(options.timeout_seconds, kHopelessSeconds)
                             : options.timeout_seconds;
  Watchdog watchdog(seconds, [&] { give_up(pool, seconds, options); });
  return take_survey(pool, !options.no_start && !options.prometheus, !options.prometheus,
                     [&] { watchdog.feed(); });
}

}  // namespace

int status_command(const std::string& pool, const StatusOptions& options) {
  Result<Survey> survey = survey_or_give_up(pool, options);
  // Only root can read a stopped pool's device, and only while that is there.
  if (!survey.ok() && options.prometheus && is_missing_node(pool)) survey = survey_unanswered(pool);
  if (!survey.ok()) return fail(survey.failure(), kExitFailure);
  print(pool, *survey, options);
  return 0;
}

}  // namespace arckfs_internal::tools
