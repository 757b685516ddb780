// Starts a new program with the preload, its settings, and what this process holds in the pool.
#include <unistd.h>

#include "frontends/common/reach.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// Finds whether the preload will reach the new program, if the report or a descriptor depends on
// that. One that it will not reach gets descriptors of the mount.
void prepare_for_program(Departure& departure, int directory, const char* path) {
  const bool can_be_real = departure.inheritance.keeper >= 0 && pool.mount_device() != 0;
  if ((!can_be_real && tally == nullptr) || !plausible(path)) return;
  const std::string program = *path != '\0' ? path : magic_link(directory);
  const std::string_view why = frontends::why_out_of_reach(directory, program.c_str());
  if (tally != nullptr && !why.empty()) tally->add_out_of_reach(program, why);
  if (can_be_real && (!why.empty() || !departure.environment.keeps_pool()) && is_mounted()) {
    departure.replaced = make_descriptors_real();
  }
}

// Among the call's arguments, the environment is the second after the path.
long execute(Call& call, const PathArgument& program) {
  // Without the mount the kernel cannot read a program in the pool, which is then as if noexec.
  long refusal = refuse_path(call, program, EACCES);
  if (refusal == -EACCES && is_mounted()) refusal = leave_to_mount(call, program);
  if (refusal != kPass) return refusal;
  call.reported = true;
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
  Departure* departure = nullptr;
  {
    const Section section;
    Inheritance inheritance;
    if (const int error = bequeath(inheritance); error < 0) return error;
    const std::string text = inheritance.text();
    departure = new Departure{std::move(inheritance), {given, text}, {}};
    if (process.shares_memory) process.departure = departure;
    prepare_for_program(*departure, program.directory, call[program.index]);
    if (!departure->replaced.empty()) {
      departure->environment = {given, departure->inheritance.text(departure->replaced)};
    }
  }
  // Outside the Section, or the new program would start with deferred signals blocked.
  changed.arguments[program.index + 2] = to_word(departure->environment.entries());
  const long error = changed.to_kernel();

  const Section section;
  if (process.shares_memory) process.departure = nullptr;
  restore_stand_ins(departure->replaced);
  departure->inheritance.withdraw();
  delete departure;
  return error;
}

long execute_path(Call& call) { return execute(call, {AT_FDCWD, 0}); }
long execute_at(Call& call) { return execute(call, {call[0], 1, call[4]}); }

ROUTES kExecRoutes = std::to_array<Route>({
    {SYS_execve, execute_path},
    {SYS_execveat, execute_at},
});

}  // namespace

}  // namespace arckfs_internal::preload
