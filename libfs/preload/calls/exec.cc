// Starts a new program with the preload, its settings, and what this process holds in the pool.
#include <unistd.h>

#include "libfs/preload/environment.h"
#include "libfs/preload/inheritance.h"
#include "libfs/preload/mount.h"

namespace arckfs_internal::preload {
namespace {

// The environment follows the path and the arguments.
long execute(Call& call, const PathArgument& program) {
  // Without the mount the kernel cannot read a program in the pool, which is then as if noexec.
  long refusal = refuse_path(call, program, EACCES);
  if (refusal == -EACCES && is_mounted()) refusal = leave_to_mount(call, program);
  if (refusal != kPass) return refusal;
  const char* const* given = call[program.index + 2];
  if (given != nullptr && !plausible(given)) return kPass;
  // A search of PATH fails many times, and each failure should be cheap and change nothing.
  if (program.flags == 0) {
    const long found =
        kernel(SYS_faccessat, program.directory, call.arguments[program.index], F_OK);
    if (found == -ENOENT || found == -ENOTDIR) return found;
  }

  Process& process = this_process();
  Call changed = call;
  Environment* environment = nullptr;
  int keeper = -1;
  {
    const Section section;
    Inheritance inheritance;
    if (const int error = bequeath(inheritance); error < 0) return error;
    keeper = inheritance.keeper;
    environment = new Environment(given, inheritance.text);
    if (process.shares_memory) process.environment = environment;
  }
  // Outside the Section, or the new program would start with deferred signals blocked.
  changed.arguments[program.index + 2] = to_word(environment->entries());
  const long error = changed.to_kernel();

  const Section section;
  if (process.shares_memory) process.environment = nullptr;
  delete environment;
  if (keeper >= 0) kernel(SYS_close, keeper);
  return error;
}

long execute_path(Call& call) { return execute(call, {AT_FDCWD, 0}); }
long execute_at(Call& call) { return execute(call, {call[0], 1, call[4]}); }

constexpr auto kExecRoutes = std::to_array<Route>({
    {SYS_execve, execute_path},
    {SYS_execveat, execute_at},
});

}  // namespace

Routes exec_routes() { return kExecRoutes; }

}  // namespace arckfs_internal::preload
