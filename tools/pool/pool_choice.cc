// Decides which pool a subcommand works on, and makes the default one.
//
// Anyone may create names in /dev/shm, so the default pool lives in a directory that is checked to
// be the user's alone. The sticky bit on /dev/shm then keeps others from replacing that directory.
#include "tools/pool/pool_choice.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "admin/mkfs/mkfs.h"
#include "corestate/base/mapping.h"
#include "tools/base/memory.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"

namespace arckfs_internal::tools {
namespace {

constexpr uint64_t kDefaultPoolBytes = 1024 * kMebibyte;

// An empty variable counts as unset.
std::optional<std::string> from_environment(const char* name) {
  const char* value = getenv(name);
  if (value == nullptr || *value == '\0') return {};
  return value;
}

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

bool missing(const std::string& path) { return access(path.c_str(), F_OK) != 0 && errno == ENOENT; }

Status make_default_pool_if_missing() {
  const std::string directory = default_directory();
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) {
    return system_failure("making " + directory);
  }
  if (Status checked = check_private(directory); !checked.ok()) return checked;

  // First runs take turns, or each would claim room for a pool of its own.
  const Descriptor lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid()) return system_failure(directory);
  if (flock(lock.get(), LOCK_EX) != 0) return system_failure("locking " + directory);
  const std::string pool = default_pool();
  if (!missing(pool)) return kOk;

  ASSIGN_OR_RETURN(room, free_room(directory));
  // Half is left for the verifier's shared memory and for other programs. Zero would mean "whole".
  const uint64_t bytes =
      std::clamp<uint64_t>(std::min(room, usable_memory()) / 2, 1, kDefaultPoolBytes);
  Result<admin::Formatted> made =
      admin::format_pool(pool, {.bytes = bytes, .persistence = Persistence::kVolatile});
  if (!made.ok()) {
    return about("making the default pool in " + shared_memory_directory() + ", which has " +
                     format_size(room) + " free",
                 made.failure());
  }
  complain("made the default pool " + pool + " (" + format_size(made->bytes) +
           "); it is volatile: a reboot erases it");
  return kOk;
}

}  // namespace

Result<std::string> choose_pool(const NamedPool& named) {
  if (NamedPool pool = asked_for(named)) return *pool;
  const std::string pool = default_pool();
  const Status checked = check_private(default_directory());
  if (!checked.ok() && checked.failure().code != ENOENT) return checked.failure();
  if (!checked.ok() || missing(pool)) {
    return Failure{ENOENT, "no pool was named, and 'arckfs run' has not yet made " + pool};
  }
  return pool;
}

Result<std::string> choose_or_make_pool(const NamedPool& named) {
  if (NamedPool pool = asked_for(named)) return *pool;
  if (Status made = make_default_pool_if_missing(); !made.ok()) return made.failure();
  return default_pool();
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
