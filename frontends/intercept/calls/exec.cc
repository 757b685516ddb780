// Starts a new program with the preload or under the loader, with the settings, and with what this
// process holds in the pool.
#include <sys/ptrace.h>

#include "frontends/intercept/base/user_memory.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/dispatch/report.h"
#include "frontends/intercept/exec/inheritance.h"
#include "frontends/intercept/exec/reach.h"
#include "frontends/intercept/process/pool.h"

namespace arckfs_internal::preload {
namespace {

// An execve() or execveat().
struct Exec {
  [[nodiscard]] const char* path() const { return call[program.index]; }
  [[nodiscard]] ExecLists lists() const {
    return {call[program.index + 1], call[program.index + 2]};
  }
  [[nodiscard]] bool is_by_descriptor() const {
    return program.directory != AT_FDCWD && *call.first_path != '/';
  }
  // What Linux calls the file, for an interpreter and in AT_EXECFN. In a Section.
  [[nodiscard]] std::string file_name() const {
    std::string name = call.first_path;
    if (!is_by_descriptor()) return name;
    return "/dev/fd/" + std::to_string(program.directory) + (name.empty() ? "" : "/") + name;
  }

  Call& call;
  PathArgument program;
};

bool is_readable_list(const char* const* list) {
  constexpr size_t kLongestString = 32 * kPageBytes;  // as on Linux
  for (; list != nullptr; ++list) {
    if (!readable(list)) return false;
    if (*list == nullptr) break;
    if (const long length = string_length(*list, kLongestString); length < 0) return false;
  }
  return true;
}

// Says so if a program that is meant to use the pool will not see it. In a Section.
void note_out_of_reach(const Exec& exec, std::string_view why, bool warns) {
  const std::string program = exec.file_name();
  if (tally != nullptr) tally->add_out_of_reach(program, why);
  if (!warns) return;
  complain("warning", program + " is " + std::string(why) + ", so it may not see the pool at " +
                          settings->at + " without 'arckfs mount'");
}

// Has the kernel make the exec, or one of the loader if `descriptor` has the program. Returns only
// an error, with everything as it was.
long depart(const Exec& exec, const Reach& reach, int descriptor = -1) {
  Process& process = this_process();
  const ExecLists lists = exec.lists();
  const bool is_unreached = reach.way == Reach::kNone;
  const bool warns = is_unreached && is_meant_for_pool(lists) && !is_mounted();
  Departure* departure = nullptr;
  {
    const Section section;
    Inheritance inheritance;
    if (const int error = bequeath(inheritance); error < 0) return error;
    const Script* const script = exec.call.script;
    const std::string name = script != nullptr ? script->first_path() : exec.file_name();
    const bool is_renamed = script != nullptr || exec.call.first_path != exec.path();
    const ProgramNote note{descriptor, is_renamed || descriptor >= 0 ? name.c_str() : nullptr};
    const std::string text = inheritance.text();
    departure = new Departure{std::move(inheritance), {lists.environment, text, note}};
    if (process.shares_memory) process.departure = departure;
    const bool keeps_pool = departure->environment.keeps_pool();
    if (is_unreached && keeps_pool) note_out_of_reach(exec, reach.why, warns);
    if ((is_unreached || !keeps_pool) && departure->inheritance.keeper >= 0 &&
        pool.mount_device() != 0 && is_mounted()) {
      departure->inheritance.move_to_mount();
      departure->environment = {lists.environment, departure->inheritance.text(), note};
    }
  }
  // Outside the Section, or the new program would start with deferred signals blocked.
  const long environment = to_word(departure->environment.entries());
  Call changed = exec.call;
  changed.arguments[exec.program.index + 2] = environment;
  if (descriptor >= 0) {
    changed.become(SYS_execve, settings->loader.c_str(), lists.arguments, environment);
  }
  if (process.is_traced_from_exec) kernel(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0);
  const long error = changed.to_kernel();

  const Section section;
  if (process.shares_memory) process.departure = nullptr;
  departure->inheritance.withdraw();
  delete departure;
  return error;
}

// The errors that Linux gives for a program's ld.so.
long check_interpreter(const frontends::Program& program) {
  if (program.interpreter.empty()) return 0;
  const Executable interpreter(AT_FDCWD, program.interpreter.c_str(), 0);
  const long error = interpreter.error() < 0 ? interpreter.error() : interpreter.check_access();
  return error == 0 && interpreter.format() != frontends::Format::kProgram ? -ELIBBAD : error;
}

long run_in_loader(const Exec& exec, Executable& file) {
  if (const long error = file.check_access(); error < 0) return error;
  if (const long error = check_interpreter(file.program()); error < 0) return error;
  file.forget_program();
  perform(SYS_fcntl, file.descriptor(), F_SETFD, 0);
  return depart(exec, {Reach::kLoader}, file.descriptor());
}

long run_script(const Exec& exec, const Executable& file) {
  if (const long error = file.check_access(); error < 0) return error;
  const bool loses_file =
      exec.is_by_descriptor() && perform(SYS_fcntl, exec.program.directory, F_GETFD) == FD_CLOEXEC;
  Process& process = this_process();
  Script* script = nullptr;
  {
    const Section section;
    auto parsed = Script::parse(file.head(), exec.file_name(), exec.lists().arguments);
    if (parsed == nullptr) return -ENOEXEC;
    if (loses_file) return -ENOENT;
    parsed->caller = exec.call.script;
    if (parsed->depth() > Script::kMostNested) return -ELOOP;
    script = parsed.release();
    if (process.shares_memory) script->outer.reset(std::exchange(process.script, script));
  }
  Call next{SYS_execve,
            {to_word(script->interpreter()), to_word(script->arguments()),
             to_word(exec.lists().environment)}};
  next.script = script;
  const long error = perform(next);

  const Section section;
  if (process.shares_memory) process.script = script->outer.release();
  delete script;
  return error;
}

// For a file in the pool that neither the loader nor an interpreter can run. Only a kernel that has
// the pool mounted may be able to.
long run_through_mount(const Exec& exec, const Executable& file, const Reach& reach) {
  if (is_mounted()) {
    const long result = leave_to_mount(exec.call, exec.program);
    return result == kPass || result == kAgain ? depart(exec, reach) : result;
  }
  if (const long error = file.error() < 0 ? file.error() : file.check_access(); error < 0) {
    return error;
  }
  if (file.format() != frontends::Format::kProgram) return -ENOEXEC;
  const Section section;
  complain(exec.file_name(),
           "cannot be run without 'arckfs mount', since it is " + std::string(reach.why));
  return -EACCES;
}

long execute(const Exec& exec) {
  const PathArgument& program = exec.program;
  if (exec.call.first_path == nullptr) exec.call.first_path = exec.path();
  const long found = refuse_path(exec.call, program, EACCES);
  const bool names_pool = found == -EACCES;
  if (!names_pool && found != kPass) return found;
  const libfs::Uninterruptible scope;
  if ((program.flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) {
    return names_pool ? -EINVAL : kPass;
  }
  if (string_length(exec.path(), PATH_MAX) < 0) return -EFAULT;
  // A search of PATH fails many times, and each failure should be cheap and change nothing.
  Executable file(program.directory, exec.path(), program.flags);
  const bool in_pool = names_pool || file.is_in_pool();
  exec.call.reported = !in_pool;
  // With no descriptor to read it by, there is no telling whether it would see the pool.
  if (!S_ISREG(file.status().st_mode) || file.error() == kRestart || file.error() == -EMFILE ||
      file.error() == -ENFILE) {
    return file.error();
  }
  const ExecLists lists = exec.lists();
  if (!is_readable_list(lists.arguments) || !is_readable_list(lists.environment)) return -EFAULT;

  const Reach reach =
      in_pool && file.error() < 0 ? Reach{Reach::kNone, "execute-only"} : find_reach(file, lists);
  if (reach.way == Reach::kLoader) return run_in_loader(exec, file);
  if (reach.way == Reach::kScript) return run_script(exec, file);
  file.forget_program();
  return in_pool ? run_through_mount(exec, file, reach) : depart(exec, reach);
}

long execute_path(Call& call) { return execute({call, {AT_FDCWD, 0}}); }
long execute_at(Call& call) { return execute({call, {call[0], 1, call[4]}}); }

ROUTES kExecRoutes = std::to_array<Route>({
    {SYS_execve, execute_path},
    {SYS_execveat, execute_at},
});

}  // namespace

}  // namespace arckfs_internal::preload
