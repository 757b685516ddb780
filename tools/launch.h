// The steps of `arckfs run`, which becomes a program that sees a pool at a directory.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "corestate/base/result.h"
#include "frontends/common/tally.h"

namespace arckfs_internal::tools {

// `run` exits as env(1) does.
inline constexpr int kRunFailed = 125;
inline constexpr int kRunCannotExecute = 126;
inline constexpr int kRunNotFound = 127;

struct RunOptions {
  std::string at = "/arckfs";
  std::string libfs;  // empty for $ARCKFS_LIBFS
  bool trust_group = false;
  std::optional<bool> protect;  // these two are otherwise left to the environment
  std::optional<bool> delegate;
  bool io_uring = false;
  bool report = false;
};

// Attaches once, and sets the preload's variables. Asks for the pool only if all else is in order.
Status prepare_environment(const RunOptions& options,
                           const std::function<Result<std::string>()>& find_pool);

// `command` ends with a null pointer, and `tally` is null without a report. Returns only if the
// command cannot be executed.
int become_command(char* const* command, frontends::Tally* tally);

}  // namespace arckfs_internal::tools
