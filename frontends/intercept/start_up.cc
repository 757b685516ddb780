#include "frontends/intercept/start_up.h"

#include <sys/prctl.h>

#include <cstring>

#include "frontends/intercept/calls/held_pipes.h"
#include "frontends/intercept/calls/size_limit.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/exec/inheritance.h"

namespace arckfs_internal::preload {
namespace {

void inherit_ids(std::string_view text) {
  std::vector<uint32_t> ids;
  for (uint32_t id = 0; frontends::read_fields(text, id);) ids.push_back(id);
  libfs::inherit_hidden_ids(ids);
}

}  // namespace

Settings* take_up_settings(std::string preload) {
  Settings* found = read_settings(std::move(preload));
  if (found == nullptr) return nullptr;
  settings = found;
  main_process.has_strict_filter = found->given(kNetVariable) == kUnderFilter;
  read_size_limit();
  libfs::listen_for_growth(read_size_limit);
  if (const char* ids = find_variable(kHiddenIdsVariable)) inherit_ids(ids);
  return found;
}

void take_up_inheritance(Settings& found, int count, char** arguments) {
  join_report(found.given(frontends::kReportVariable));
  if (tally != nullptr) ++tally->programs;
  found.plugin = load_plugin(found.given(kLibfsVariable), count, arguments);
  if (const char* path = ProgramNote::inherited().path) {
    const char* const slash = std::strrchr(path, '/');
    kernel(SYS_prctl, PR_SET_NAME, slash != nullptr ? slash + 1 : path);
  }
  if (const char* inheritance = find_variable(kInheritVariable)) inherit(inheritance);
  if (may_hold_pipes.exchange(false)) look_for_inherited_pipes();
}

}  // namespace arckfs_internal::preload
