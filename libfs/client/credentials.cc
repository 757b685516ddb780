#include "libfs/client/credentials.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace arckfs_internal {

std::unique_ptr<Credentials> Credentials::of_process() {
  auto found = std::make_unique<Credentials>();
  std::vector<uint32_t>& groups = found->groups;
  int count = 0;
  do {  // another thread may be adding groups
    groups.resize(std::max(getgroups(0, nullptr), 0) + 1);
    count = getgroups(static_cast<int>(groups.size()), groups.data());
  } while (count < 0 && errno == EINVAL);
  groups.resize(std::max(count, 0));
  found->effective = {geteuid(), getegid(), static_cast<uint32_t>(groups.size()), groups.data()};
  found->real = {getuid(), getgid(), static_cast<uint32_t>(groups.size()), groups.data()};
  return found;
}

bool Credentials::same_as(const Credentials& other) const {
  return effective.uid == other.effective.uid && effective.gid == other.effective.gid &&
         real.uid == other.real.uid && real.gid == other.real.gid && groups == other.groups;
}

}  // namespace arckfs_internal
