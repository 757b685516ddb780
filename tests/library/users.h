// The ordinary users that tests become when they run as root. None needs an account.
#pragma once

#include <unistd.h>

#include "tests/support/child.h"

namespace arckfs_test {

inline constexpr gid_t kTeam = 61000;

inline User alice() { return {61001, 61001, {kTeam}}; }
inline User bob() { return {61002, kTeam, {}}; }
inline User carol() { return {61003, 61003, {}}; }  // not in the team

inline bool is_root() { return geteuid() == 0; }

}  // namespace arckfs_test
