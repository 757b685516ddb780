#include "libfs/channel/launch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <csignal>

#include "corestate/base/mapping.h"

namespace arckfs_internal::libfs {
namespace {

constexpr const char* kProgram = "arckfs-verifier";

std::string beside(const std::string& file, const std::string& name) {
  const size_t slash = file.rfind('/');
  if (slash == file.npos) return {};
  const std::string path = file.substr(0, slash) + name;
  return access(path.c_str(), R_OK) == 0 ? path : std::string();
}

// Empty for a set-id program, which its caller may have linked into a directory of its own.
std::string program_path() {
  if (getauxval(AT_SECURE) != 0) return "";
  std::array<char, PATH_MAX> self{};
  return readlink("/proc/self/exe", self.data(), self.size() - 1) > 0 ? self.data() : "";
}

std::string find_verifier() {
  if (const char* named = secure_getenv("ARCKFS_VERIFIER"); named != nullptr && *named != '\0')
    return named;
  std::string found = beside(program_path(), "/arckfs-verifier");
  if (found.empty()) found = find_in_installation("bin/arckfs-verifier");
  if (!found.empty()) return found;
  // A set-id program must not run what its caller's PATH names.
  return secure_getenv("PATH") != nullptr ? kProgram : usual_place_of("bin/arckfs-verifier");
}

// In a session of its own, with default signals and none of the program's environment.
int spawn(pid_t& child, const std::string& program, const std::string& pool, int report) {
  posix_spawnattr_t attributes;
  sigset_t signals;
  posix_spawnattr_init(&attributes);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  const std::string option = "--on-demand=" + std::to_string(report);
  const std::array<const char*, 4> arguments{kProgram, option.c_str(), pool.c_str(), nullptr};
  // A preload would put its settings back, and make the verifier a client, unless no pool is named.
  const std::array<const char*, 2> environment{"ARCKFS_POOL=", nullptr};
  const int error = posix_spawnp(&child, program.c_str(), nullptr, &attributes,
                                 const_cast<char* const*>(arguments.data()),
                                 const_cast<char* const*>(environment.data()));
  posix_spawnattr_destroy(&attributes);
  return error;
}

// Of a verifier that gave no cause. As in a shell, it exits with 128 plus the signal that killed
// its child. EINTR tells the caller that another try may succeed.
Failure silent_end(const std::string& program, int status) {
  const std::string subject = "the verifier, " + program + ", died as it started, ";
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  if (signal <= 0)
    return {EIO, subject + "with exit status " + std::to_string(WEXITSTATUS(status))};
  const char* const name = sigabbrev_np(signal);
  return {EINTR, subject + "of signal " + (name != nullptr ? name : std::to_string(signal))};
}

}  // namespace

std::string find_in_installation(const std::string& name) {
  // Not dladdr(): that waits for the loader's lock, whose holder may be waiting for this attach.
  dl_find_object object{};
  const bool is_known = _dl_find_object(reinterpret_cast<void*>(&find_verifier), &object) == 0;
  const char* const library = is_known ? object.dlfo_link_map->l_name : "";
  const std::string found = library[0] == '/' ? beside(library, "/../" + name) : "";
  return !found.empty() ? found : beside(program_path(), "/../" + name);
}

// Packages are made from any build, whatever prefix that was configured with.
std::string usual_place_of(const std::string& name) {
  const std::string configured = ARCKFS_PREFIX "/" + name;
  return access(configured.c_str(), F_OK) == 0 ? configured : "/usr/" + name;
}

Status launch_verifier(const std::string& pool) {
  // Not close-on-exec: a file action to pass it on would call malloc(), perhaps inside fork().
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK) != 0) return system_failure("cannot start the verifier");
  const Descriptor from(ends[0]);
  const Descriptor to(ends[1]);

  const std::string program = find_verifier();
  pid_t child = 0;
  errno = spawn(child, program, pool, to.get());
  if (errno != 0) return system_failure("cannot start the verifier, " + program);
  int status = 0;  // as it stays if the program's own SIGCHLD handler reaps the child
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }

  std::array<char, 512> cause{};
  if (read(from.get(), cause.data(), cause.size() - 1) > 0) {
    return Failure{WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : EIO, cause.data()};
  }
  if (status != 0) return silent_end(program, status);
  return kOk;
}

}  // namespace arckfs_internal::libfs
