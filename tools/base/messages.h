// Turns bytes, such as file names, into lines that a terminal or a JSON reader can take.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "corestate/base/result.h"

// Declares `name` as a reference to the value of a Result, or returns its failure from the caller.
#define ASSIGN_OR_RETURN(name, ...)                        \
  auto name##_result = (__VA_ARGS__);                      \
  if (!name##_result.ok()) return name##_result.failure(); \
  auto& name = *name##_result /* NOLINT(bugprone-macro-parentheses) */

namespace arckfs_internal::tools {

// Valid UTF-8 without control characters: any other byte, and a backslash, gets its C escape.
std::string printable(std::string_view bytes);

// Prints "arckfs: `message`" on standard error, as one printable line.
void complain(std::string_view message);

// The same failure, as "`subject`: cause".
Failure about(const std::string& subject, const Failure& failure);

// The same, for a path inside a pool, which people tend to write as `arckfs run` shows it.
Failure with_path_advice(Failure failure, const std::string& path);

// Complains of `failure` and returns `exit_status`.
int fail(const Failure& failure, int exit_status);

// The name of an account, or else its number.
std::string user_name(uid_t uid);

// A persistence mode, with a warning if the medium cannot honour it.
std::string describe_persistence(std::string_view mode, bool emulated);

}  // namespace arckfs_internal::tools
