// Start-up. The library is linked with -z initfirst, so this runs before every other constructor,
// libc's included, and theirs may already use the pool. There is one thread, and no malloc.
#include <unistd.h>

#include "frontends/intercept/base/linkage.h"
#include "frontends/intercept/calls/directory.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/preload/net.h"
#include "frontends/intercept/preload/sanitizers.h"
#include "frontends/intercept/preload/signals.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/rewrite/rewrite.h"
#include "frontends/intercept/start_up.h"

namespace arckfs_internal::preload {
namespace {

// The earliest priority: the static libstdc++'s constructor calls malloc, which may read settings.
[[gnu::constructor(101)]] void prepare_process(int /*count*/, char** /*arguments*/,
                                               char** environment) {
  if (environ == nullptr) environ = environment;
  start_sanitizer();
}

// For a process whose libc cannot be rewritten. Without the mount, the program would take the
// host's directory for the pool.
void go_on_with_mount(const char* program) {
  if (!is_mounted()) give_up(settings->at, "not starting, since 'arckfs mount' has no pool here");
  complain(settings->at, "using the mount, which is slower");
  join_report(settings->given(frontends::kReportVariable));
  if (tally != nullptr && program != nullptr) {
    tally->add_out_of_reach(program, "on a libc that cannot be rewritten");
  }
  if (const char* inheritance = find_variable(kInheritVariable)) inherit_through_mount(inheritance);
}

// May call libarckfs, which has no constructors to wait for.
[[gnu::constructor]] void start(int count, char** arguments) {
  {
    const Section section;
    Settings* found = take_up_settings(own_link_map().l_name);
    if (found == nullptr) return;
    if (!rewrite_libc(install_routes(), found->sites)) return go_on_with_mount(arguments[0]);
    // A sanitizer's runtime makes inline calls from where the hook cannot run.
    if (!has_sanitizer() && start_net()) catch_traps();
    catch_probes();
    forward_sanitizer_reports();
    take_up_inheritance(*found, count, arguments);
  }
  leave_hidden_directory();
}

}  // namespace
}  // namespace arckfs_internal::preload
