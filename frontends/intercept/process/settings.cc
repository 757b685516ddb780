// Reads the environment.
#include "frontends/intercept/process/settings.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstring>

#include "frontends/common/tally.h"
#include "frontends/intercept/base/linkage.h"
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

Settings* read_settings() {
  const std::string pool = variable_or(kPoolVariable, "");
  // A set-id program must not run a verifier that its caller names.
  if (pool.empty() || getauxval(AT_SECURE) != 0) return nullptr;
  const std::string at = variable_or(kAtVariable, "/arckfs");
  if (at.front() != '/' || at.back() == '/') {
    give_up(kAtVariable, "must be an absolute path that does not end with a slash");
  }
  const size_t name = at.rfind('/') + 1;
  return new Settings{.preload = own_link_map().l_name,
                      .pool = pool,
                      .at = at,
                      .verifier = variable_or(kVerifierVariable, ""),
                      .libfs = variable_or(kLibfsVariable, ""),
                      .trust_group = variable_or(kTrustGroupVariable, ""),
                      .protect = variable_or(kProtectVariable, ""),
                      .delegate = variable_or(kDelegateVariable, ""),
                      .io_uring = variable_or(kIoUringVariable, ""),
                      .own_ids = variable_or(kOwnIdsVariable, ""),
                      .bookmark = variable_or(kBookmarkVariable, ""),
                      .report = variable_or(kReportVariable, ""),
                      .sites = variable_or(kSitesVariable, ""),
                      .at_parent = at.substr(0, name),
                      .at_name = at.substr(name)};
}

// The linker sends libarckfs's secure_getenv() here, so that it can start the verifier, and has its
// options, even after the program has cleared its environment.
extern "C" const char* __wrap_secure_getenv(const char* name) {
  if (name == kVerifierVariable && !settings->verifier.empty()) {
    return settings->verifier.c_str();
  }
  if (name == kProtectVariable) return settings->protect.c_str();
  if (name == kDelegateVariable) return settings->delegate.c_str();
  if (name == std::string_view(kOwnIdsVariable)) return settings->own_ids.c_str();
  return find_variable(name);
}

}  // namespace arckfs_internal::preload
