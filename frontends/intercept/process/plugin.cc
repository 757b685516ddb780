// Loads a plug-in before libc has been initialised.
#include "frontends/intercept/process/plugin.h"

#include "frontends/intercept/base/linkage.h"

namespace arckfs_internal::preload {

Plugin load_plugin(const std::string& name, int count, char** arguments) {
  Plugin plugin;
  if (name.empty()) return plugin;
  // dlopen() would run them, and without the program's arguments.
  run_libc_constructors(count, arguments);
  if (arckfs_load_libfs(name.c_str(), &plugin.libfs) < 0) plugin.failure = arckfs_attach_error();
  return plugin;
}

}  // namespace arckfs_internal::preload
