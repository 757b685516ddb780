// Finds the other parts of ArckFS from this executable, so that a build tree or an installed one
// works wherever it is moved.
#pragma once

#include <string>

#include "corestate/base/result.h"

namespace arckfs_internal::tools {

// Paths from the directory that holds the command.
inline constexpr const char* kCommandPart = "../lib/libarckfs-command.so";
inline constexpr const char* kExecPart = "../libexec/arckfs-exec";
inline constexpr const char* kFusePart = "../libexec/arckfs-fuse";
inline constexpr const char* kLibraryPart = "../lib/libarckfs.so.1";
inline constexpr const char* kLoaderPart = "../libexec/arckfs-loader";
inline constexpr const char* kPreloadPart = "../lib/libarckfs-preload.so";
inline constexpr const char* kTracerPart = "../lib/libarckfs-tracer.so";
inline constexpr const char* kVerifierPart = "arckfs-verifier";
inline constexpr const char* kWorkloadPart = "../libexec/arckfs-workload";

// The absolute path of this executable.
std::string command_path();

// The absolute path of a part. Fails, naming it, if it is missing.
Result<std::string> find_part(const char* part);

}  // namespace arckfs_internal::tools
