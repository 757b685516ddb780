// What `arckfs run` put in the environment, copied at start-up and constant from then on.
#pragma once

#include <string>
#include <string_view>

#include "frontends/intercept/process/plugin.h"
#include "libfs/channel/credentials.h"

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
// These are set by the preload, at each exec.
constexpr std::string_view kHiddenIdsVariable = "ARCKFS_HIDDEN_IDS";
constexpr std::string_view kBookmarkVariable = "ARCKFS_BOOKMARK";
constexpr std::string_view kSitesVariable = "ARCKFS_SITES";
constexpr std::string_view kInheritVariable = "ARCKFS_INHERIT";

struct Settings {
  std::string preload;  // This library's path.
  std::string pool;
  std::string at;
  std::string verifier;
  std::string libfs;
  std::string trust_group;
  std::string protect;
  std::string delegate;
  std::string io_uring;
  std::string own_ids;
  std::string bookmark;   // Leads to the pool even if that has been renamed or removed.
  std::string report;     // The tally's path.
  std::string sites;      // The rewriter's note.
  std::string at_parent;  // Ends with a slash.
  std::string at_name;
  Plugin plugin{};
};

// Never destroyed, since destructors make system calls to the very end.
inline constinit const Settings* settings = nullptr;

// The value if `entry` is "<name>=<value>", and otherwise null.
const char* value_of(const char* entry, std::string_view name);
// As getenv(), which a program may have replaced with its own, as bash does.
const char* find_variable(std::string_view name);

// Null if no pool is named. Leaves `sites` as it was inherited, and `plugin` empty.
Settings* read_settings();

}  // namespace arckfs_internal::preload
