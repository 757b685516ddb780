// Reads the environment.
#include "frontends/intercept/process/settings.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstring>

#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {
namespace {

std::string variable_or(std::string_view name, const char* otherwise) {
  const char* value = find_variable(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace

const char* value_of(const char* entry, std::string_view name) {
  const bool matches =
      std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=';
  return matches ? entry + name.size() + 1 : nullptr;
}

const char* find_variable(std::string_view name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (const char* value = value_of(*entry, name)) return value;
  }
  return nullptr;
}

Settings* read_settings(std::string preload) {
  const std::string pool = variable_or(kPoolVariable, "");
  // A set-id program must not run a verifier that its caller names.
  if (pool.empty() || getauxval(AT_SECURE) != 0) return nullptr;
  const std::string at = variable_or(kAtVariable, "/arckfs");
  if (at.front() != '/' || at.back() == '/') {
    give_up(kAtVariable, "must be an absolute path that does not end with a slash");
  }
  std::map<std::string_view, std::string> passed_on{{kAtVariable, at}};
  for (const std::string_view each : kPassedOn) passed_on.emplace(each, variable_or(each, ""));
  const size_t name = at.rfind('/') + 1;
  std::string loader = preload.substr(0, preload.rfind('/') + 1).append(kLoaderFromPreload);
  return new Settings{.preload = std::move(preload),
                      .loader = std::move(loader),
                      .pool = pool,
                      .at = at,
                      .bookmark = variable_or(kBookmarkVariable, ""),
                      .sites = variable_or(kSitesVariable, ""),
                      .at_parent = at.substr(0, name),
                      .at_name = at.substr(name),
                      .passed_on = std::move(passed_on)};
}

// The linker sends libarckfs's secure_getenv() here, so that it can start the verifier, and has its
// options, even after the program has cleared its environment.
extern "C" const char* __wrap_secure_getenv(const char* name) {
  const bool is_kept = name == kProtectVariable || name == kDelegateVariable ||
                       name == std::string_view(controller::kOwnIdsVariable) ||
                       (name == kVerifierVariable && !settings->given(name).empty());
  return is_kept ? settings->given(name).c_str() : find_variable(name);
}

}  // namespace arckfs_internal::preload
