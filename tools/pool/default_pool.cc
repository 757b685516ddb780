// Makes the default pool.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "admin/mkfs/mkfs.h"
#include "corestate/base/mapping.h"
#include "tools/base/memory.h"
#include "tools/base/messages.h"
#include "tools/base/size.h"
#include "tools/pool/pool_choice.h"

namespace arckfs_internal::tools {
namespace {

constexpr uint64_t kDefaultPoolBytes = 1024 * kMebibyte;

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
  if (!is_missing(pool)) return kOk;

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

Result<std::string> choose_or_make_pool(const NamedPool& named) {
  if (NamedPool pool = asked_for(named)) return *pool;
  if (Status made = make_default_pool_if_missing(); !made.ok()) return made.failure();
  return default_pool();
}

}  // namespace arckfs_internal::tools
