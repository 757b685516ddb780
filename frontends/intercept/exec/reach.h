// Decides how a new program's system calls will be reached. Not inside a Section.
#pragma once

#include "frontends/intercept/exec/executable.h"

namespace arckfs_internal::preload {

// The two lists of an exec, each of which may be null. Their pointers have been checked.
struct ExecLists {
  const char* const* arguments;
  const char* const* environment;
};

struct Reach {
  enum Way {
    kPreload,  // The kernel runs the file, and ld.so loads the preload.
    kLoader,   // The kernel runs the loader.
    kScript,   // The kernel could not start its interpreter in the right way.
    kNone,     // Only the mount can show it the pool.
  };

  Way way;
  std::string_view why = {};  // For kNone; such as "set-ID".
};

// A file of the host that is neither a program nor a script is left to the kernel, as kPreload.
Reach find_reach(const Executable& file, const ExecLists& lists);

// Whether there is a sign that the new program will use the pool: its working directory, a
// descriptor or an argument.
bool is_meant_for_pool(const ExecLists& lists);

}  // namespace arckfs_internal::preload
