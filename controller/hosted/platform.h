// The core's surroundings in user space.
#pragma once

#include "controller/core/core.h"
#include "corestate/medium/medium.h"

namespace arckfs_internal::controller {

// Whoever has the clients. The functions are those of controller/core/platform/platform.h.
class Host {
 public:
  virtual ~Host() = default;
  virtual arckfs_sharing& sharing() = 0;
  // Null if there is none of that number.
  virtual arckfs_group* group(uint32_t number) = 0;
  virtual bool client_alive(uint32_t client) = 0;
  virtual void client_reaped(uint32_t client) = 0;
  virtual bool share_kept(uint32_t share) = 0;
  // Whether to decide requests as if clients could not reach past their leases.
  virtual bool enforcing() const { return false; }
};

inline arckfs_medium* as_medium(Medium& medium) {
  return reinterpret_cast<arckfs_medium*>(&medium);
}

}  // namespace arckfs_internal::controller

struct arckfs_platform {
  arckfs_internal::controller::Host* host;  // null if there are no clients
  void* verifier;                           // for whoever defines arckfs_ask_verifier()
};
