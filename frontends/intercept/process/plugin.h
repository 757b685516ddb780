// The LibFS that the settings name. It is loaded at start-up, because dlopen() is not safe while a
// system call is being served.
#pragma once

#include <arckfs/libfs.h>

#include <string>

namespace arckfs_internal::preload {

struct Plugin {
  const arckfs_libfs* libfs = nullptr;  // Null for the library's own way.
  std::string failure;                  // Why it could not be loaded; otherwise empty.
};

// For the preload's constructor, with the program's arguments. The name may be empty.
Plugin load_plugin(const std::string& name, int count, char** arguments);

}  // namespace arckfs_internal::preload
