// The user that a client acts as.
#pragma once

#include <memory>
#include <vector>

#include "controller/abi/permission.h"

namespace arckfs_internal {

struct Credentials {
  static std::unique_ptr<Credentials> of_process();
  bool is_set_id() const { return real.uid != effective.uid || real.gid != effective.gid; }
  bool same_as(const Credentials& other) const;

  arckfs_credentials effective{};
  arckfs_credentials real{};
  std::vector<uint32_t> groups;
};

}  // namespace arckfs_internal
