// Starts a new program with the preload, its settings, and what this process holds in the pool.
#include <elf.h>
#include <unistd.h>

#include "frontends/common/reach.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/exec/script.h"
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

// Reads the start of a file that the caller may run. Returns its length, or a negative errno.
long read_head(const Place& place, int flags, std::span<char> head) {
  struct stat status {};
  if (const int error = arckfs_stat(place.directory, place.path, &status, flags)) return error;
  if (!S_ISREG(status.st_mode)) return S_ISLNK(status.st_mode) ? -ELOOP : -EACCES;
  arckfs_file* file = nullptr;
  long result = *place.path == '\0' ? arckfs_reopen(place.directory, O_RDONLY, &file)
                                    : arckfs_open(place.directory, place.path, O_RDONLY, 0, &file);
  if (result < 0) return result;
  result = arckfs_access(file, "", X_OK, AT_EMPTY_PATH | AT_EACCESS);
  if (result == 0) result = arckfs_pread(file, head.data(), head.size(), 0);
  arckfs_close(file);
  return result;
}

bool closes_on_exec(int descriptor) {
  return descriptors().claims(descriptor) ? descriptors().closes_on_exec(descriptor)
                                          : kernel(SYS_fcntl, descriptor, F_GETFD) == FD_CLOEXEC;
}

// Returns 0 if the program is a script, and otherwise the exec's error. Without the mount the
// kernel cannot read a binary in the pool, which is then as if noexec.
long read_script(const Call& call, const PathArgument& program, const Place& place, Script*& out) {
  constexpr int kMostScripts = 5;  // as on Linux
  std::array<char, Script::kHeadBytes> bytes{};
  const long length = read_head(place, program.flags | place.flags, bytes);
  if (length < 0) return length;
  const std::string_view head(bytes.data(), length);
  if (head.starts_with(ELFMAG)) return -EACCES;
  const char* const* given = call[program.index + 1];
  if (given != nullptr && !plausible(given)) return -EFAULT;

  const char* const name = call[program.index];
  std::string path = name != nullptr ? name : "";
  const bool by_descriptor = program.directory != AT_FDCWD && !path.starts_with('/');
  if (by_descriptor) {
    path.insert(0, "/dev/fd/" + std::to_string(program.directory) + (path.empty() ? "" : "/"));
  }
  std::unique_ptr<Script> script = Script::parse(head, std::move(path), given);
  if (script == nullptr) return -ENOEXEC;
  if (by_descriptor && closes_on_exec(program.directory)) return -ENOENT;
  if (call.scripts == kMostScripts) return -ELOOP;
  out = script.release();
  return 0;
}

long run_script(Call& call, const PathArgument& program) {
  if ((program.flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) return -EINVAL;
  Process& process = this_process();
  Script* script = nullptr;
  const long refusal = on_path(
      call, program, [&](const Place& place) { return read_script(call, program, place, script); });
  if (refusal != 0) return refusal;
  if (process.shares_memory) script->outer.reset(std::exchange(process.script, script));
  Call next{SYS_execve,
            {to_word(script->interpreter()), to_word(script->arguments()),
             call.arguments[program.index + 2]}};
  next.scripts = call.scripts + 1;
  const long error = perform(next);

  const Section section;
  if (process.shares_memory) process.script = script->outer.release();
  delete script;
  return error;
}

// Among the call's arguments, the environment is the second after the path.
long execute(Call& call, const PathArgument& program) {
  long refusal = refuse_path(call, program, EACCES);
  if (refusal == -EACCES) {
    refusal = is_mounted() ? leave_to_mount(call, program) : run_script(call, program);
  }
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
