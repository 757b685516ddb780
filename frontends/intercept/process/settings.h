// What `arckfs run` put in the environment, copied at start-up and constant from then on.
#pragma once

#include <map>

#include "controller/rendezvous/user_namespace.h"
#include "frontends/common/tally.h"
#include "frontends/intercept/process/plugin.h"

namespace arckfs_internal::preload {

constexpr std::string_view kPreloadVariable = "LD_PRELOAD";
constexpr std::string_view kPoolVariable = "ARCKFS_POOL";
constexpr std::string_view kAtVariable = "ARCKFS_AT";
constexpr std::string_view kVerifierVariable = "ARCKFS_VERIFIER";
constexpr std::string_view kLibfsVariable = "ARCKFS_LIBFS";
constexpr std::string_view kTrustGroupVariable = "ARCKFS_TRUST_GROUP";
constexpr std::string_view kProtectVariable = "ARCKFS_PROTECT";
constexpr std::string_view kDelegateVariable = "ARCKFS_DELEGATE";
constexpr std::string_view kIoUringVariable = "ARCKFS_IO_URING";
constexpr std::string_view kNetVariable = "ARCKFS_NET";
// Its values in a program that has inherited a seccomp filter, and for the loader to run them all.
constexpr std::string_view kUnderFilter = "filtered";
constexpr std::string_view kAlwaysLoader = "loader";
// A new program gets these as this one was given them, unless its caller sets them.
constexpr auto kPassedOn = std::to_array<std::string_view>(
    {kPoolVariable, kAtVariable, kVerifierVariable, kLibfsVariable, kTrustGroupVariable,
     kProtectVariable, kDelegateVariable, kIoUringVariable, kNetVariable,
     controller::kOwnIdsVariable, frontends::kReportVariable});
// These are set at each exec.
constexpr std::string_view kHiddenIdsVariable = "ARCKFS_HIDDEN_IDS";
constexpr std::string_view kBookmarkVariable = "ARCKFS_BOOKMARK";
constexpr std::string_view kSitesVariable = "ARCKFS_SITES";
constexpr std::string_view kInheritVariable = "ARCKFS_INHERIT";
constexpr std::string_view kProgramVariable = "ARCKFS_PROGRAM";

// From the preload's directory.
constexpr std::string_view kLoaderFromPreload = "../libexec/arckfs-loader";

struct Settings {
  // The value of one of kPassedOn; empty if it was not set.
  [[nodiscard]] const std::string& given(std::string_view name) const { return passed_on.at(name); }

  std::string preload;  // These two are paths.
  std::string loader;
  std::string pool;
  std::string at;
  std::string bookmark;   // Leads to the pool even if that has been renamed or removed.
  std::string sites;      // The rewriter's note.
  std::string at_parent;  // Ends with a slash.
  std::string at_name;
  std::map<std::string_view, std::string> passed_on;
  Plugin plugin{};
};

// Never destroyed, since destructors make system calls to the very end.
inline constinit const Settings* settings = nullptr;

// What `arckfs run --report` counts in; otherwise null.
inline constinit frontends::Tally* tally = nullptr;

// The value if `entry` is "<name>=<value>", and otherwise null.
const char* value_of(const char* entry, std::string_view name);
// As getenv(), which a program may have replaced with its own, as bash does.
const char* find_variable(std::string_view name);

// Null if no pool is named. Leaves `sites` as it was inherited, and `plugin` empty.
Settings* read_settings(std::string preload);

}  // namespace arckfs_internal::preload
