// Start-up. The library is linked with -z initfirst, so this runs before every other constructor,
// libc's included, and theirs may already use the pool. There is one thread, and no malloc.
#include <unistd.h>

#include "libfs/preload/call.h"
#include "libfs/preload/calls/directory.h"
#include "libfs/preload/calls/size_limit.h"
#include "libfs/preload/inheritance.h"
#include "libfs/preload/settings.h"

namespace arckfs_internal::preload {
namespace {

// The earliest priority: the static libstdc++'s constructor calls malloc, which may read settings.
[[gnu::constructor(101)]] void find_environment(int /*count*/, char** /*arguments*/,
                                                char** environment) {
  if (environ == nullptr) environ = environment;
}

// May call libarckfs, which has no constructors to wait for.
[[gnu::constructor]] void start(int count, char** arguments) {
  {
    const Section section;
    Settings* found = read_settings();
    if (found == nullptr) return;
    settings = found;
    read_size_limit();
    found->sites = rewrite_libc(install_routes(), found->sites);
    found->plugin = load_plugin(found->libfs, count, arguments);
    if (const char* inheritance = find_variable(kInheritVariable)) inherit(inheritance);
  }
  leave_hidden_directory();
}

}  // namespace
}  // namespace arckfs_internal::preload
