// The program that the loader has started in this process. The kernel knows only of the loader.
#pragma once

#include <string>

#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

struct LoadedProgram {
  std::string path;  // Absolute, as /proc/self/exe would have given it at the start.
  FileRef file;      // Empty if the program is the host's.
  Identity identity;
  // For one of the host that never had a name; or -1. The program may close it, or reuse its
  // number.
  int descriptor;
};

// Null under the preload. It is set before the program starts, and then never changes.
inline constinit const LoadedProgram* loaded_program = nullptr;

}  // namespace arckfs_internal::preload
