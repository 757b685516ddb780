#include "frontends/intercept/calls/twin_access.h"

#include <linux/limits.h>

#include <algorithm>
#include <optional>

#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// Sets of permissions are kept in the place of the bits for others.
constexpr mode_t kReadAndWrite = S_IROTH | S_IWOTH;

// Who besides the owner gets past a series of files: everyone, one group, or nobody.
struct Audience {
  void pass(const struct stat& gate, mode_t needed) {
    if ((gate.st_mode >> 3 & needed) != needed) {
      closed = true;
    } else if ((gate.st_mode & needed) != needed) {
      if (group.value_or(gate.st_gid) != gate.st_gid) closed = true;
      group = gate.st_gid;
    }
  }

  bool closed = false;
  std::optional<gid_t> group;
};

// A file that cannot be examined has no mode, and so lets nobody past.
struct stat status_of_pool_file() {
  struct stat status {};
  kernel(SYS_stat, settings->pool.c_str(), &status);
  return status;
}

Audience who_reaches(arckfs_file* node) {
  Audience audience;
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(arckfs_path(node, path.data(), path.size()), 0));
  // With an ACL, the mode of the pool's file does not say who gets past.
  audience.closed =
      libfs::traits_of(pool.fs()).under_module || path.empty() || pool.open_root() != 0 ||
      kernel(SYS_getxattr, settings->pool.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
  audience.pass(status_of_pool_file(), kReadAndWrite);
  for (size_t slash = path.find('/'); slash != path.npos; slash = path.find('/', slash + 1)) {
    struct stat gate {};
    if (pool.root() != nullptr)
      arckfs_stat(pool.root(), ("." + path.substr(0, slash)).c_str(), &gate, 0);
    audience.pass(gate, S_IXOTH);
  }
  return audience;
}

// What a twin may grant to one group, and to all the other users.
struct Grant {
  gid_t group = 0;
  mode_t to_group = 0;
  mode_t to_others = 0;
};

Grant grant_for(arckfs_file* node, const struct stat& own) {
  const Audience audience = who_reaches(node);
  if (audience.closed) return {};
  const mode_t to_group = own.st_mode >> 3 & kReadAndWrite;
  const mode_t to_others = own.st_mode & kReadAndWrite;
  if (!audience.group) return {own.st_gid, to_group, to_others};
  return {*audience.group, *audience.group == own.st_gid ? to_group : to_group & to_others, 0};
}

}  // namespace

void copy_access(arckfs_file* node, const std::string& twin, mode_t base) {
  struct stat own {};
  if (arckfs_fstat(node, &own) < 0) return;
  Grant grant = grant_for(node, own);
  kernel(SYS_chmod, twin.c_str(), base);
  if (kernel(SYS_chown, twin.c_str(), own.st_uid, -1) < 0) {
    if (!S_ISFIFO(own.st_mode)) return;
    if (grant.to_others != 0) grant.to_others = kReadAndWrite;
    if ((grant.to_group | grant.to_others) != 0) grant.to_group = kReadAndWrite;
  }
  if ((grant.to_group | grant.to_others) == 0) return;
  // With the wrong group, a user of either class may be of either class for the node.
  if (kernel(SYS_chown, twin.c_str(), -1, grant.group) < 0) {
    grant.to_group = grant.to_others &= grant.to_group;
  }
  kernel(SYS_chmod, twin.c_str(), base | grant.to_group << 3 | grant.to_others);
}

bool is_genuine_fifo_twin(arckfs_file* node, const struct stat& twin) {
  struct stat own {};
  if (!S_ISFIFO(twin.st_mode) || arckfs_fstat(node, &own) < 0) return false;
  if (twin.st_uid == own.st_uid) return true;
  if (libfs::traits_of(pool.fs()).under_module) return false;
  const Grant grant = grant_for(node, own);
  return grant.to_others != 0 || (grant.to_group != 0 && twin.st_gid == grant.group) ||
         twin.st_uid == status_of_pool_file().st_uid;
}

}  // namespace arckfs_internal::preload
