// The three forms of `arckfs status`. The other two are made from the JSON, so they agree with it.
#pragma once

#include "tools/pool/survey.h"
#include "tools/status/summary.h"

namespace arckfs_internal::tools {

inline constexpr std::array kWaitKinds{"lease", "lock", "space", "verifier", "turn"};
static_assert(kWaitKinds.size() == ARCKFS_FOR_TURN + 1);

// Gives the survey's status the numbers that its processes have in this namespace.
Json survey_as_json(const std::string& pool, Survey& survey);
// Whether the controller answered. If not, most of the values are null.
bool was_answered(const Json& survey);
// What follows the lines of status_as_text().
std::string details_as_text(const Json& survey);
// All the text, for a survey that was not answered.
std::string unanswered_as_text(const Json& survey);
std::string survey_as_metrics(const Json& survey);

}  // namespace arckfs_internal::tools
