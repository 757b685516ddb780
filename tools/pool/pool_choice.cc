// Decides which pool a subcommand works on.
//
// Anyone may create names in /dev/shm, so the default pool lives in a directory that is checked to
// be the user's alone. The sticky bit on /dev/shm then keeps others from replacing that directory.
#include "tools/pool/pool_choice.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace arckfs_internal::tools {
namespace {

// An empty variable counts as unset.
std::optional<std::string> from_environment(const char* name) {
  const char* value = getenv(name);
  if (value == nullptr || *value == '\0') return {};
  return value;
}

}  // namespace

NamedPool asked_for(const NamedPool& named) {
  return named ? named : from_environment("ARCKFS_POOL");
}

std::string default_directory() {
  return shared_memory_directory() + "/arckfs-user-" + std::to_string(geteuid());
}

std::string default_pool() { return default_directory() + "/pool"; }

Status check_private(const std::string& directory) {
  struct stat found {};
  if (lstat(directory.c_str(), &found) != 0) return system_failure(directory);
  const auto refuse = [&](const std::string& why) {
    return Failure{EPERM,
                   directory + " " + why +
                       ", so it cannot hold your default pool; name a pool, or set ARCKFS_SHM_DIR"};
  };
  if (found.st_uid != geteuid()) return refuse("belongs to user " + std::to_string(found.st_uid));
  if (!S_ISDIR(found.st_mode)) return refuse("is not a directory");
  if ((found.st_mode & (S_IWGRP | S_IWOTH)) != 0) return refuse("is writable by others");
  return kOk;
}

bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

Result<std::string> choose_pool(const NamedPool& named) {
  if (NamedPool pool = asked_for(named)) return *pool;
  const std::string pool = default_pool();
  const Status checked = check_private(default_directory());
  if (!checked.ok() && checked.failure().code != ENOENT) return checked.failure();
  if (!checked.ok() || is_missing(pool)) {
    return Failure{ENOENT, "no pool was named, and 'arckfs run' has not yet made " + pool};
  }
  return pool;
}

std::string shared_memory_directory() {
  return from_environment("ARCKFS_SHM_DIR").value_or("/dev/shm");
}

Result<uint64_t> free_room(const std::string& directory) {
  struct statvfs space {};
  if (statvfs(directory.c_str(), &space) != 0) return system_failure(directory);
  // A tmpfs without a limit reports no blocks at all.
  return space.f_blocks == 0 ? UINT64_MAX : space.f_bavail * space.f_frsize;
}

}  // namespace arckfs_internal::tools
