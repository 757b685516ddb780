#include "tools/launch.h"

#include <arckfs/libfs.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>

#include "corestate/base/mapping.h"
#include "frontends/common/program.h"
#include "tools/base/installation.h"
#include "tools/base/messages.h"
#include "tools/base/split.h"
#include "tools/pool/attachment.h"

namespace arckfs_internal::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPreloadSeparators = " :";

// Empty if the variable is not set.
std::string variable(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

// Absolute, and without ".", ".." or a spare slash: the preload matches paths against it as text.
Result<std::string> normalise_mount_point(const std::string& at) {
  std::string path = ("/" / fs::absolute(at).relative_path()).lexically_normal();
  if (path.ends_with('/')) path.pop_back();
  if (path.empty()) return Failure{EINVAL, "--at: a pool cannot take the place of /"};
  return path;
}

// LD_PRELOAD with `library` last, because sanitizer run-times insist on being first. Any other
// copy of it is dropped: two cannot both rewrite libc.
Result<std::string> preload_list(const std::string& library) {
  if (library.find_first_of(kPreloadSeparators) != std::string::npos) {
    return Failure{EINVAL, library +
                               ": LD_PRELOAD cannot name a path with a space or a colon; "
                               "move ArckFS to one without"};
  }
  std::string list;
  for (const std::string& entry : split(variable("LD_PRELOAD"), kPreloadSeparators)) {
    if (entry.empty()) continue;
    if (fs::path(entry).filename() != fs::path(library).filename()) list += entry + ":";
  }
  return list + library;
}

// A path is made absolute, since the program may change directory before it starts another.
Status choose_libfs(std::string name) {
  if (name.empty()) name = variable("ARCKFS_LIBFS");
  if (name.empty()) return kOk;
  if (name.find('/') != name.npos) name = fs::weakly_canonical(fs::absolute(name));
  const arckfs_libfs* libfs = nullptr;
  if (const int error = arckfs_load_libfs(name.c_str(), &libfs)) {
    return Failure{-error, arckfs_attach_error()};
  }
  setenv("ARCKFS_LIBFS", name.c_str(), 1);
  return kOk;
}

// A group that is named already is kept, so that a nested run stays in it.
void start_trust_group() {
  if (!variable("ARCKFS_TRUST_GROUP").empty()) return;
  std::random_device random;
  setenv("ARCKFS_TRUST_GROUP",
         ("run-" + std::to_string(random()) + "-" + std::to_string(random())).c_str(), 1);
}

// The preload keeps there what it learns by disassembling libc. A nested run has that already.
void name_cache_of_sites(const std::string& at) {
  std::string cache = variable("XDG_CACHE_HOME");
  if (!cache.starts_with('/')) {
    if (!variable("HOME").starts_with('/')) return;
    cache = variable("HOME") + "/.cache";
  }
  cache = fs::path(cache + "/arckfs").lexically_normal();
  if (!(cache + '/').starts_with(at + '/')) setenv("ARCKFS_SITES", cache.c_str(), 0);
}

// The file that execvp() would run for the command; or empty.
std::string find_program(const std::string& command) {
  if (command.find('/') != command.npos) return command;
  for (const std::string& directory : split(variable("PATH"), ":")) {
    std::string path = (directory.empty() ? "." : directory) + '/' + command;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

// Whether finding the command may need the pool, as for a link from there to a program of the host.
bool may_lie_under(const std::string& at, const std::string& command) {
  std::vector<std::string> places{command};
  if (command.find('/') == command.npos) {
    places = split(variable("PATH"), ":");
    std::erase(places, "");
  }
  return std::ranges::any_of(places, [&](const std::string& place) {
    std::error_code ignored;
    return (fs::absolute(place, ignored).lexically_normal().string() + '/').starts_with(at + '/');
  });
}

// Whether the kernel and ld.so can start the file with the preload, and need nothing from the pool.
bool is_ordinary_program(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_mode & (S_ISUID | S_ISGID)) != 0) {
    return false;
  }
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto read_at = [&](std::span<char> to, uint64_t offset) {
    return pread(file.get(), to.data(), to.size(), static_cast<off_t>(offset));
  };
  frontends::Program program;
  return read_program(read_at, status.st_size, program) == frontends::Format::kProgram &&
         program.takes_preload() && program.library_paths.empty();
}

// Only the preload's exec knows what to do with any other command. This process lacks that, so it
// has a small program make the call.
bool needs_preloaded_exec(const std::string& command) {
  const std::string at = getenv("ARCKFS_AT");
  const auto names_pool = [&](const char* name) {
    return variable(name).find(at) != std::string::npos;
  };
  return may_lie_under(at, command) || names_pool("LD_LIBRARY_PATH") || names_pool("LD_PRELOAD") ||
         getenv("ARCKFS_NET") != nullptr || !is_ordinary_program(find_program(command));
}

void warn_if_no_net() {
  const char* const wanted = getenv("ARCKFS_NET");
  if ((wanted != nullptr && std::string_view(wanted) == "0") ||
      prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0) {
    return;
  }
  complain(
      "warning: syscall user dispatch is missing or forbidden, so only libc's calls see the pool");
}

}  // namespace

Status prepare_environment(const RunOptions& options,
                           const std::function<Result<std::string>()>& find_pool) {
  ASSIGN_OR_RETURN(mount_point, normalise_mount_point(options.at));
  if (Status chosen = choose_libfs(options.libfs); !chosen.ok()) return chosen;
  ASSIGN_OR_RETURN(library, find_part(kPreloadPart));
  RETURN_IF_FAILED(find_part(kLoaderPart));
  ASSIGN_OR_RETURN(preloads, preload_list(library));
  ASSIGN_OR_RETURN(verifier, find_part(kVerifierPart));
  ASSIGN_OR_RETURN(pool, find_pool());

  if (options.protect) setenv("ARCKFS_PROTECT", *options.protect ? "1" : "0", 1);
  if (options.delegate) setenv("ARCKFS_DELEGATE", *options.delegate ? "1" : "0", 1);
  if (options.io_uring) setenv("ARCKFS_IO_URING", "1", 1);
  // The program would learn of a bad pool only as an errno, so attach once where the cause can be
  // told. That may start the verifier, which must not inherit the preload.
  setenv("ARCKFS_VERIFIER", verifier.c_str(), 1);
  if (Result<Attachment> trial = Attachment::attach(pool); !trial.ok()) return trial.failure();

  if (options.trust_group) start_trust_group();
  setenv("ARCKFS_POOL", fs::canonical(pool).c_str(), 1);
  // It leads to an outer run's pool, which may once have had this name.
  if (getenv("ARCKFS_BOOKMARK") != nullptr) setenv("ARCKFS_BOOKMARK", "", 1);
  setenv("ARCKFS_AT", mount_point.c_str(), 1);
  name_cache_of_sites(mount_point);
  setenv("LD_PRELOAD", preloads.c_str(), 1);
  return kOk;
}

int become_command(char* const* command, frontends::Tally* tally) {
  warn_if_no_net();
  std::vector<const char*> words;
  Result<std::string> helper = find_part(kExecPart);
  if (!helper.ok()) return fail(helper.failure(), kRunFailed);
  if (needs_preloaded_exec(command[0])) {
    words.push_back(helper->c_str());
    if (tally != nullptr) --tally->programs;  // It is not one of the user's.
  }
  for (; *command != nullptr; ++command) words.push_back(*command);
  words.push_back(nullptr);
  execvp(words[0], const_cast<char* const*>(words.data()));
  const Failure failure = system_failure(words[0]);
  return fail(failure, failure.code == ENOENT ? kRunNotFound : kRunCannotExecute);
}

}  // namespace arckfs_internal::tools
