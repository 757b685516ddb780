// Says whether a preload can reach a program's system calls. `arckfs run` uses this too.
#pragma once

#include <string_view>

namespace arckfs_internal::frontends {

// Why it cannot, such as "statically linked", if this process were to run the program. Empty if it
// can, or if the program cannot be read. A script is judged by its interpreter.
std::string_view why_out_of_reach(int directory, const char* path);

}  // namespace arckfs_internal::frontends
